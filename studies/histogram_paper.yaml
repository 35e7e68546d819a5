# The authors' protocol. After a kill or a time limit, the same command goes on where it stopped.
study: histogram_paper
experiment: histogram
solution: [positional, semantic]
epochs: 200
unfreeze_epochs: 100
seeds: 10
batch: seed
