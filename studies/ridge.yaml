# The paper's slice in λ. A small λ relaxes slowly, so training runs ten times as long.
study: ridge
omega: 0.3
ridge: [0.001, 0.01, 0.1]
time: 7500
seeds: 8
batch: [ridge, init, seed, branch]
figures: [transition, comparison]
