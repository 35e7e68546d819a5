"""The theory of descent in time, at d = ∞."""
