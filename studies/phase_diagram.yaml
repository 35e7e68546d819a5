# Every line of the theory over ω. The lines do not depend on the α grid, so that is one point.
study: phase_diagram
alpha: 0.5
omega: [linspace(0, 0.65, 14), 0.225, 0.275, 0.475]
seeds: 1
batch: [omega, init, branch]
figures: phase_diagram
