# Three-player Kuhn poker: JPSRO with exact responses, to a coarse correlated equilibrium.
env: {name: kuhn_poker, players: 3}
metasolver: cce
oracle: exact
iterations: 40
