# Where the losses of descent's two ends cross, in the theory of descent.
study: descent_theory
alpha: [1.2, 1.28]
omega: 0.3
dim: 100000
seeds: 0
dynamics: true
effort: 16
boundaries: false
figures: learning_curves
