# The binary perceptron, by the Bayes-optimal learner.
study: binary
model: studies/gallery/binary.py:Binary
alpha: [0.25, 0.5, 1, 1.3, 1.8]
bayes: true
optimizer: bayes_amp
batch: [alpha, seed]
