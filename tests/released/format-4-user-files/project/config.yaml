env:
  name: /srv/example/game.py:game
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
  fallback_steps: null
eval_metasolver: null
oracle:
  name: exact
  ties: population
payoffs:
  name: exact
start: []
held_out: []
iterations: 2
stop:
  seconds: null
  episodes: null
  total_episodes: null
  total_steps: null
  exploitability: null
checkpoint:
  seconds: 60.0
devices:
  max: null
  cpus: null
tensorboard: false
callback: null
seed: 0
