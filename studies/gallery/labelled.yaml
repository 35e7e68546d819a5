# A labelled mixture, by the Bayes-optimal learner.
study: labelled
model: studies/gallery/labelled.py:Labelled
alpha: [0.1, 0.5, 1, 2, 3]
bayes: true
optimizer: bayes_amp
batch: [alpha, seed]
