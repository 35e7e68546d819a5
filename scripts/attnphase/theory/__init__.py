"""State evolution: the model at d → ∞ and fixed α."""
