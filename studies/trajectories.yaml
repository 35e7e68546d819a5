# Runs from random starts in the (m, θ) plane.
study: trajectories
alpha: [0.5, 1, 1.5, 3]
omega: 0.1
init: random
seeds: 12
trajectory: true
batch: [seed, branch]
figures: trajectories
