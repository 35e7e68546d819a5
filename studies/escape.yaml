# How long a random start takes to find meaning, as d grows.
study: escape
alpha: [1.5, 2.25, 3, 4, 6]
omega: 0
dim: [200, 600, 2000, 6000, 20000]
sampling: lazy
init: random
time: 1000
seeds: 20
trajectory: true
batch: [seed, branch]
boundaries: false
figures: escape
