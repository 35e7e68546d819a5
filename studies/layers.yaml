# The order in which two layers of attention are learned, from a planted and a random start.
study: layers
model: two_layers
alpha: [0.25, 0.5, 1, 1.5, 2, 3, 4]
ridge: 0.1
alpha_max: 4.5
seeds: 6
init: [planted, random]
settle: true
batch: [init, seed]
