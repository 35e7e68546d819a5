# Which solution does training without a mask find? Each amount of data gets about 6,500 steps.
study: histogram_free
experiment: histogram
solution: free
members:
  - {samples: 96, epochs: 2200}
  - {samples: 320, epochs: 650}
  - {samples: 1000, epochs: 205}
  - {samples: 5000, epochs: 42}
  - {samples: 35000, epochs: 6}
unfreeze_epochs: 0
seeds: 10
batch: seed
figures: [histogram_score, histogram_attention]
