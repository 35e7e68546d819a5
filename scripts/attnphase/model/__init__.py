"""What a model is: a law of the labels and a loss. Theory and training know no more of it."""
