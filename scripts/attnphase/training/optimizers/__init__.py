"""The optimizers, one in each file. catalog/optimizers.py lists them."""
