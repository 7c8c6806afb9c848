# Running with scissors at its published size: NeuPL with recurrent policies. It needs an accelerator.
env: {name: running_with_scissors, steps: 500}
method: {name: neupl, size: 8, shared: true, half_life: 4000000}
start: [rock_collector]
metasolver: {name: nash, selection: entropy}
oracle:
  name: ppo
  network: {name: gru, hidden: [256], memory_size: 128}
  critic: central
  episodes: 16384
  growth: 0
  lanes: 2048
  block: 16
  repeats: 2
  window: 32
  minibatch: 256
  epochs: 1
  lr: 0.001
  entropy: 0.01
  final_entropy: 0.003
  gae_lambda: 0.97
payoffs: {name: sampled, episodes: 512}
held_out: [paper_collector, scissors_collector]
iterations: 1000
