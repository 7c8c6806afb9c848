# Leduc poker: Anytime PSRO with exact responses, whose exploitability never rises.
env: leduc_poker
method: anytime
oracle: exact
iterations: 60
