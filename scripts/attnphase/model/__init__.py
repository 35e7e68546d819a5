"""Teacher, student and data: what theory, training and baseline have in common."""
