"""Cells on disk: their names, their format and the code that made them."""
