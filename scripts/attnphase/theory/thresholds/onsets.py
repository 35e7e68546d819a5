"""Where a branch begins or ends: by growing out of its parent, or at a fold."""

from collections.abc import Sequence
from dataclasses import replace

from attnphase.model.arrays import Array
from attnphase.theory.diagram import Diagram
from attnphase.theory.solve import decided
from attnphase.theory.thresholds.reading import best, excess, exists
from attnphase.theory.thresholds.roots import Bracket, bisected, zero
from attnphase.theory.thresholds.threshold import Threshold

TARGET = 4e-3  # growth factors are noisier than losses
NEAR = 1.5  # the ratio of two α, within which an instability belongs to a change
ASIDE, FARTHEST = 0.01, 0.2  # the share of α beside an instability at which a branch is looked for


def instability(
    diagram: Diagram,
    branch: str,
    names: Sequence[str],
    bracket: Bracket,
    sign: int = 1,
    target: float = TARGET,
) -> Threshold | None:
    """Where one of these overlaps starts to grow out of the branch, or with `sign` −1 stops."""

    def quantity(alpha: float, count: int) -> Array | None:
        found = excess(best(diagram, [branch], alpha, count), names)
        return None if found is None else sign * found

    found = zero(quantity, bracket, diagram.system.counts, target, "growth")
    is_near = found and found.value and bracket[0] / NEAR < found.value < bracket[1] * NEAR
    return found if is_near else None


def growing(diagram: Diagram, child: str, onset: Threshold, sign: int) -> Threshold | None:
    """The onset, or None if the child is there while its parent is stable, and so comes by a jump.

    Where the nodes cannot tell whether it is there, the error bar reaches to where it is not.
    """
    assert onset.value is not None and onset.error is not None
    first = aside = min(FARTHEST * onset.value, max(ASIDE * onset.value, 1.5 * onset.error))
    while True:
        alpha = onset.value - sign * aside
        points = (decided(diagram, curve, alpha) for curve in diagram.near([child], alpha))
        there = [x for x in points if x.status == "converged"]
        if any(x.solution.is_sure for x in there):
            return None
        if not there or aside > FARTHEST * onset.value:
            return onset if aside == first else replace(onset, error=aside)
        aside *= 2


def edge(diagram: Diagram, child: str, bracket: Bracket, sign: int = 1) -> Threshold:
    """Where the child begins; with `sign` −1, where it ends."""
    for parent in diagram.parents(child):
        found = instability(diagram, parent, diagram.system.gains(parent, child), bracket, sign)
        if found and (found := growing(diagram, child, found, sign)):
            return found

    def is_past(alpha: float, count: int) -> bool:
        return exists(diagram, child, alpha, count) == (sign > 0)

    return bisected(is_past, bracket, diagram.system.counts)
