"""The family's names for what a student attends to: branches in theory, mechanisms in training."""

# The overlaps that are not zero on each branch. In `shared` every head carries both.
OVERLAPS = {
    "positional": ("m",),
    "semantic": ("theta",),
    "neither": (),
    "mixed": ("m", "theta"),
    "shared": ("m", "theta"),
}
WITH_THETA = [name for name, overlaps in OVERLAPS.items() if "theta" in overlaps]
INITS = ("positional", "semantic", "random", "mixed")
CUTOFF = 0.2


def default_branches(rank: int, heads: int) -> tuple[str, ...]:
    """The branches that compete for the global minimum: both overlaps need columns to share."""
    wanted = {"mixed": rank * heads > 1, "shared": heads > 1}
    return tuple(name for name in OVERLAPS if wanted.get(name, True))


def mechanism(cos_semantic: float, cos_positional: float, cutoff: float = CUTOFF) -> str:
    """By which of Q's cosines with Q* and with p exceed the cutoff. Their noise is 1/√d."""
    if cos_semantic > cutoff:
        return "mixed" if cos_positional > cutoff else "semantic"
    return "positional" if cos_positional > cutoff else "neither"
