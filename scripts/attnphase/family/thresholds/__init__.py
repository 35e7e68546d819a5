"""The lines of the paper's phase diagram, as questions to the threshold search."""
