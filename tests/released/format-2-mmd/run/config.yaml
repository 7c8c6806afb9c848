env:
  name: kuhn_poker
  players: 2
method:
  name: mmd
  period: 4
  trembles: 0.025
  floor: 0.12
  proximity: 0.05
  backup: true
  averaging: 0.001
  half_life: 10000000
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
  - 2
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
  network: null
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
iterations: 5
stop:
  seconds: null
  episodes: null
  exploitability: null
checkpoint:
  seconds: 60.0
seed: 0
