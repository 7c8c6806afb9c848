# Leduc poker: Self-Play PSRO with PPO responses.
env: leduc_poker
method: sp_psro
oracle: {name: ppo, episodes: 65536, growth: 4096}
iterations: 30
