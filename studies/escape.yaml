# How long a random start takes to find meaning as d grows, beside the prediction.
study: escape
alpha: [2.25, 3, 4, 6]
omega: 0
dim: [1000, 10000, 100000]
sampling: lazy
init: random
time: 1000
seeds: 16
trajectory: true
dynamics: true
batch: [seed, branch]
boundaries: false
figures: escape
