# The authors' slice at a strongly positional teacher.
study: omega07
omega: 0.7
seeds: 8
batch: [alpha, init, seed, branch]
