# Leduc poker with exact responses, solved to rounding error.
env: leduc_poker
metasolver: nash
oracle: exact
iterations: 300
