# State evolution, message passing and descent, the last two on the same sentences.
study: amp
alpha: linspace(0.5, 2, 7)
omega: 0.3
optimizer: [amp, flow]
batch: [init, seed, branch]
figures: [transition, comparison]
