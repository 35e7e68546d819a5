"""The attention family: the paper's model and its variants, with their fast kernels."""
