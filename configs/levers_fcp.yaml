# A repeated lever game: Fictitious Co-Play, scored with partners that it never met.
env: {name: repeated, payoffs: levers, rounds: 10, recall: 1}
method: {name: fcp}
oracle: {name: ppo, hidden: [32], episodes: 1024, growth: 256, lanes: 64, block: 8, lr: 0.01, entropy: 0.02}
iterations: 30
