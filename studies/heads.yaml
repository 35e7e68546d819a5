# Do two heads split the work, and which of their two minima does descent find?
study: heads
heads: 2
alpha: [1, 1.5, 2, 2.5, 3, 4, 6, 8]
omega: 0.3
dim: 1000
init: [mixed, random]
time: 3000
seeds: 12
batch: [init, seed, branch]
boundaries: false
figures: heads
