# Leduc poker: MMD as in Rudolph et al. 2025 (arXiv 2502.08938), with its default settings.
env: leduc_poker
method:
  name: mmd
  published: true
  period: null  # the magnet stays uniform
  trembles: 0
  floor: 0
  proximity: 0.05
  backup: false
  averaging: 1  # the result is the last iterate
  anneal_episodes: 3072000  # about 10M steps
oracle:
  name: ppo
  network: {name: actor_critic, hidden: [512, 512, 512]}
  episodes: 32000
  growth: 0
  lanes: 256  # near the 1,024 steps of the reference batch
  minibatch: 256
  epochs: 4
  lr: 0.00025
  final_lr: 0
  clip: 0.1
  entropy: 0.05
  final_entropy: 0.05
  discount: 0.9801  # 0.99 and 0.95 for each step, at two steps for each of a player's decisions
  gae_lambda: 0.9025
iterations: null
stop: {episodes: 3072000}
