# The same at d = 10⁶. A run needs about 8 GB.
study: escape_million
alpha: 6
omega: 0
dim: [1000, 1000000]
sampling: lazy
init: random
time: 400
seeds: 7
trajectory: true
dynamics: true
boundaries: false
figures: escape
