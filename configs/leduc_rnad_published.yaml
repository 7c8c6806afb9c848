# Leduc poker: R-NaD (Perolat et al. 2022), with the default settings of OpenSpiel's rnad.py.
env: leduc_poker
method:
  name: rnad
  published: true
  period: 100  # 20,000 gradient steps
  trembles: 0
  floor: 0
  threshold: 2
  averaging: 0.001  # the result is this target network
oracle:
  name: ppo
  hidden: [256, 256]
  episodes: 51200  # 200 gradient steps
  growth: 0
  lanes: 256
  minibatch: 2048  # lanes times the game's most decisions, so that a batch is one gradient step
  epochs: 1
  lr: 0.00005
  final_lr: 0.00005
  momentum: 0
  max_grad_norm: 10000
  value_weight: 2  # of half the squared error
  entropy: 0.2  # eta, in chips
  final_entropy: 0.2
  discount: 1
  gae_lambda: 1
iterations: 1000
