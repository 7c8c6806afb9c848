env:
  name: /srv/example/mine.py:game
  top: 1.0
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
  name: ppo
  episodes: 512
  growth: 0
  max_episodes: 1048576
  hidden:
  - 64
  - 64
  inherit: 0.95
  newest: 0.0
  lanes: 256
  block: 32
  minibatch: 224
  epochs: 1
  lr: 0.03
  final_lr: 0.0
  max_grad_norm: 0.5
  discount: 1.0
  network:
    name: /srv/example/mine.py:Net
  horizon: 32
  repeats: 1
  window: 8
  momentum: 0.9
  entropy: 0.12
  final_entropy: 0.01
  clip: 0.2
  value_weight: 0.5
  gae_lambda: 0.9
  critic: own
payoffs:
  name: exact
start: []
held_out: []
iterations: 2
stop:
  seconds: null
  episodes: null
  exploitability: null
checkpoint:
  seconds: 60.0
devices:
  max: null
  cpus: null
tensorboard: false
callback: null
seed: 0
