env:
  name: kuhn_poker
  players: 2
method:
  name: psro
  recommendations: 2
metasolver:
  name: cce
  objective: gini
  epsilon: 0.0
eval_metasolver:
  name: nash
  selection: any
  tolerance: 1.0e-07
  steps: 20000
oracle:
  name: ppo
  episodes: 2048
  growth: 0
  max_episodes: 1048576
  hidden:
  - 4
  inherit: 0.95
  newest: 0.0
  lanes: 256
  block: 32
  minibatch: 224
  epochs: 2
  lr: 0.03
  final_lr: 0.0
  entropy: 0.12
  final_entropy: 0.01
  clip: 0.2
  value_weight: 0.5
  max_grad_norm: 0.5
  discount: 1.0
  gae_lambda: 0.9
payoffs:
  name: sampled
  episodes: 1024
iterations: 4
stop:
  seconds: null
  episodes: null
  exploitability: null
checkpoint:
  seconds: 60.0
seed: 0
