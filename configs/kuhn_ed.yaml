# Kuhn poker: exploitability descent on the tree.
env: kuhn_poker
method: {name: ed, lr: 1.0}
oracle: exact
iterations: 500
