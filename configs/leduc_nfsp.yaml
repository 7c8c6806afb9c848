# Leduc poker: neural fictitious self-play.
env: leduc_poker
method: {name: nfsp, anticipation: 0.2, reservoir: 2097152, half_life: 3000000}
oracle:
  name: dqn
  episodes: 524288
  growth: 0
  block: 16
  minibatch: 896
  epochs: 1
  lr: 0.003
  final_lr: 0.0004
  epsilon: 0.06
  final_epsilon: 0.06
iterations: null
stop: {episodes: 100000000}
