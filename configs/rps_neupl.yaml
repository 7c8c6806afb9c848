# Biased rock-paper-scissors: NeuPL from a sink that always plays rock.
env: {name: matrix, payoffs: [[0, -1, 2], [1, 0, -1], [-2, 1, 0]]}
method: {name: neupl, size: 4, shared: true, half_life: 200000}
start: [lowest]
metasolver: {name: nash, selection: entropy}
oracle: {name: ppo, episodes: 16384, growth: 0, block: 32, entropy: 0.05, final_entropy: 0.01}
payoffs: {name: sampled, episodes: 32768}
iterations: 20
