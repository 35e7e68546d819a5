# A scaling law of ridge regression.
study: kernel
model: studies/gallery/kernel.py:Kernel
alpha: [0.001, 0.002, 0.005, 0.01, 0.02]
ridge: 0.001
dim: 10000
init_scale: 0
optimizer: amp
settle: true
batch: [alpha, seed]
