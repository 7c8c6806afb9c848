# Goofspiel with 13 cards, too large for a tree: PPO responses.
env: {name: goofspiel, num_cards: 13, imp_info: true, points_order: descending}
metasolver: nash
oracle:
  name: ppo
  episodes: 65536
  growth: 2048
  newest: 0.1
  final_entropy: 0.06  # responses that stay mixed are far harder to exploit
payoffs: {name: sampled, episodes: 4096}
held_out: [goofspiel_matcher, highest, lowest]
iterations: 40
