"""Naming what a student attends to."""

CUTOFF = 0.2


def mechanism(cos_semantic: float, cos_positional: float, cutoff: float = CUTOFF) -> str:
    """By which of Q's cosines with Q* and with p exceed the cutoff. Their noise is 1/√d."""
    if cos_semantic > cutoff:
        return "mixed" if cos_positional > cutoff else "semantic"
    return "positional" if cos_positional > cutoff else "neither"
