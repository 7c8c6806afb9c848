# Three-player Kuhn poker: alpha-Rank with preference-based responses.
env: {name: kuhn_poker, players: 3}
metasolver: {name: alpharank, alpha: .inf}
oracle: pbr
iterations: 15
