# Where Adam ends in the (m, θ) plane, from random starts at a small d.
study: adam_scatter
alpha: [0.5, 1, 1.5, 2, 3, 4]
omega: 0.3
dim: 100
init: random
optimizer: adam
seeds: 48
batch: [seed, branch]
boundaries: false
figures: [overlaps, random_starts]
