# At λ = 0.001 the theory's θ grows from zero at α = 0.771. Is there a lower minimum with θ before that?
study: small_ridge
alpha: [0.6, 0.7, 0.755, 0.8, 0.9]
omega: 0.3
ridge: 0.001
dim: 10000
sampling: lazy
init: [semantic, random]
settle: true
seeds: 4
batch: [init, seed, branch]
boundaries: false
figures: transition
