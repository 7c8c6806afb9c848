# Liar's Dice with PPO responses.
env: liars_dice
metasolver: nash
oracle:
  name: ppo
  newest: 0.1
  repeats: 8  # a few hands run long, so lanes start the next one without waiting
  horizon: 4
  block: 64
iterations: 120
