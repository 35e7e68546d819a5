# Learning curves from each start, theory beside training.
study: learning
alpha: [0.75, 2]
omega: 0.3
dim: 30000
sampling: lazy
init: [positional, semantic, random]
trajectory: true
dynamics: true
batch: [seed, branch]
boundaries: false
figures: learning_curves
