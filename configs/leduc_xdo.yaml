# Leduc poker: the extensive-form double oracle, from pure policies.
env: leduc_poker
method: xdo
oracle: exact
iterations: 1000
stop: {exploitability: 0.0001}
