env:
  name: kuhn_poker
  players: 2
method:
  name: psro
  recommendations: 2
  shared: false
  alpha_conv: false
metasolver:
  name: nash
  selection: any
  tolerance: 1.0e-07
  steps: 20000
eval_metasolver: null
oracle:
  name: dqn
  episodes: 512
  growth: 0
  max_episodes: 1048576
  hidden:
  - 64
  - 64
  inherit: 0.95
  newest: 0.0
  lanes: 32
  block: 16
  minibatch: 16
  epochs: 2
  lr: 0.004
  final_lr: 0.0
  max_grad_norm: 0.5
  discount: 1.0
  network:
    name: gru
    hidden:
    - 2
    memory_size: 2
    channels: []
  horizon: 2
  repeats: 2
  window: 8
  momentum: 0.9
  replay: 64
  epsilon: 0.5
  final_epsilon: 0.05
payoffs:
  name: sampled
  episodes: 256
  adaptive: true
start:
- lowest
held_out: []
iterations: 5
stop:
  seconds: null
  episodes: null
  exploitability: null
checkpoint:
  seconds: 60.0
seed: 0
