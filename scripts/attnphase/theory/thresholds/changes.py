"""Where the global minimum changes its branch, by a jump or continuously."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from attnphase import progress
from attnphase.model.arrays import Array
from attnphase.theory.diagram import ALIKE, LOWEST, Curve, Diagram, distance
from attnphase.theory.thresholds.onsets import growing, instability
from attnphase.theory.thresholds.reading import candidates, grid, is_inside, lowest
from attnphase.theory.thresholds.roots import Bracket, bisected, zero
from attnphase.theory.thresholds.threshold import KINDS_OF_CHANGE, Threshold

NARROW = 1.13  # the ratio of two α, between which one branch is taken to follow the other at once
Side = Callable[[Curve], Hashable]  # curves with the same value are not told apart


class Transition(NamedTuple):
    alpha: Threshold
    branch_below: str
    branch_above: str

    def columns(self) -> dict[str, float | str | None]:
        kind = KINDS_OF_CHANGE.get(self.alpha.status)
        return {
            "alpha": self.alpha.value,
            "alpha_err": self.alpha.error,
            "branch_below": self.branch_below,
            "branch_above": self.branch_above,
            "status": "found" if kind else self.alpha.status,
            "transition": kind,
        }


def transitions(diagram: Diagram, alpha_max: float, side: Side = id) -> Iterator[Transition]:
    """Each change of the global minimum up to `alpha_max`, in their order."""
    if not diagram.system.is_supported:
        yield Transition(Threshold(diagram.system.without_theory), "", "")
        return
    reached = 0.0
    for low, high in progress.over(list(pairwise(grid(diagram, last=alpha_max)))):
        for bracket, below, above in _brackets(diagram, low, high, side):
            # Beside an onset, noise can turn the order of two losses back and forth.
            if bracket[1] > reached and (found := _located(diagram, bracket, below, above)):
                reached = (found.value or 0) + (found.error or 0)
                yield Transition(found, *(x.branch if x else "" for x in (below, above)))


def global_minimum(diagram: Diagram, alpha: float, side: Side = id) -> Curve | None:
    """The curve of lowest loss. If all candidates are on one `side`, any of them will do."""
    curves = candidates(diagram, diagram.branches, alpha)
    sure = [curve for curve in curves if is_inside(diagram, curve, alpha)]
    if sure and len(set(map(side, curves))) == 1:
        return sure[0]
    found = lowest(diagram, diagram.branches, alpha, diagram.system.counts.first)
    return found[0] if found else None


def _brackets(
    diagram: Diagram, low: float, high: float, side: Side
) -> Iterator[tuple[Bracket, Curve | None, Curve | None]]:
    below, above = (global_minimum(diagram, alpha, side) for alpha in (low, high))
    if below is None or above is None:
        yield from [((low, high), below, above)] * (below is not None or low == LOWEST)
    elif side(below) != side(above):
        if high / low > NARROW:
            middle = (low * high) ** 0.5
            yield from _brackets(diagram, low, middle, side)
            yield from _brackets(diagram, middle, high, side)
        else:
            yield (low, high), *(global_minimum(diagram, alpha) for alpha in (low, high))  # type: ignore[misc]


def _located(
    diagram: Diagram, bracket: Bracket, below: Curve | None, above: Curve | None
) -> Threshold | None:
    """The transition in the bracket. None if both curves are one minimum, followed twice."""
    if below is None or above is None:
        return Threshold(diagram.without_minimum)
    system = diagram.system
    target, sign = (
        system.targets["train_loss"],
        -1 if system.gains(above.branch, below.branch) else 1,
    )
    parent, child = (below.branch, above.branch)[::sign]
    if parent == child and not _coexist(diagram, below, above, bracket):
        return None
    names = system.gains(parent, child)
    onset = instability(diagram, parent, names, bracket, sign, 2 * target) if names else None
    if onset and (onset := growing(diagram, child, onset, sign)):
        return replace(onset, status="continuous")

    def gap(alpha: float, count: int) -> Array | None:
        first, second = (diagram.point(curve, alpha, count) for curve in (below, above))
        return (
            first.losses - second.losses if first.status == second.status == "converged" else None
        )

    def is_past(alpha: float, count: int) -> bool:
        found = lowest(diagram, [parent, child], alpha, count)
        return found is not None and (found[0] is above or found[0].branch != below.branch)

    return zero(gap, bracket, system.counts, target, "gap") or bisected(
        is_past, bracket, system.counts
    )


def _coexist(diagram: Diagram, first: Curve, second: Curve, bracket: Bracket) -> bool:
    """Whether they are two minima at one end of the bracket."""
    for alpha in bracket:
        a, b = (diagram.point(x, alpha, diagram.system.counts.first) for x in (first, second))
        if a.status == b.status == "converged" and distance(a.system, a.state, b.state) > ALIKE:
            return True
    return False
