# Running with scissors on a small map: NeuPL with recurrent policies, from a rock collector.
env: {name: running_with_scissors, height: 7, width: 7, steps: 30}
method: {name: neupl, size: 5, shared: true, half_life: 2000000}
start: [rock_collector]
metasolver: {name: nash, selection: entropy}
oracle:
  name: ppo
  network: {name: gru, hidden: [64], memory_size: 32}
  episodes: 32768
  growth: 0
  lanes: 512
  block: 16
  minibatch: 128
  epochs: 1
  lr: 0.003
  entropy: 0.03
  final_entropy: 0.01
payoffs: {name: sampled, episodes: 1024}
held_out: [paper_collector, scissors_collector]
iterations: 40
