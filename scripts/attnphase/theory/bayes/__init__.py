"""The Bayes-optimal line: the best that any learner could do with the same data."""
