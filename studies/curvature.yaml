# Whether the positional end is a minimum. The time is short, so that runs have not left a saddle yet.
study: curvature
alpha: [0.5, 1, 2, 3, 4.5, 6, 7.5, 9, 10.5]
omega: 0.25
dim: [4000, 40000]
sampling: lazy
init: positional
time: 200
seeds: 8
curvature: true
batch: [seed, branch]
figures: curvature
