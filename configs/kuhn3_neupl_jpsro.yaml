# Three-player Kuhn poker: NeuPL-JPSRO, with every population in one network.
env: {name: kuhn_poker, players: 3}
method: {name: neupl_jpsro, size: 16}
metasolver: cce
oracle: {name: ppo, episodes: 131072, growth: 0, block: 32, entropy: 0.05}
iterations: 15
