# Connect Four from pgx: PPO responses, measured against a player who looks one move ahead.
env: pgx:connect_four
metasolver: nash
oracle:
  name: ppo
  hidden: [128, 128]
  episodes: 65536
  growth: 2048
  newest: 0.2
  lr: 0.003
  inherit: 0.98
  entropy: 0.3
  final_entropy: 0.15
  epochs: 1
  horizon: 8
held_out: [connect_four_tactician]
iterations: 32
