# The paper's main experiment: 30,000 trainings, with theory and baseline.
study: paper
alpha: linspace(0.01, 2, 25)
omega: linspace(0.02, 0.5, 25)
seeds: 24
batch: [omega, init, seed, branch]
