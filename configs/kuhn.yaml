# Kuhn poker with PPO responses.
env: kuhn_poker
metasolver: nash
oracle:
  name: ppo
  episodes: 65536
  growth: 16384
  entropy: 0.05
iterations: 20
