# The histogram task in brief: both masked solutions, and training without a mask.
study: histogram
experiment: histogram
solution: [positional, semantic, free]
epochs: 6
unfreeze_epochs: 4
seeds: 10
batch: seed
