# Two heads split between the two signs of a mark.
study: specialisation
model: specialisation
alpha: [1, 1.5, 2.3, 3, 4]
alpha_max: 4
ridge: 0.2
optimizer: lbfgs
batch: [alpha, seed]
