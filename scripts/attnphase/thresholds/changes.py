"""Where the global minimum changes its branch, by a jump or continuously."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from attnphase import progress
from attnphase.model.estimate import standard_error
from attnphase.theory.find import FixedPoint
from attnphase.theory.row import STUDENT_T
from attnphase.theory.verdicts import TIE, lowest
from attnphase.thresholds.landscape import Landscape, Reading, negated, positive, read, read_growth
from attnphase.thresholds.roots import TARGET, locate, refine
from attnphase.thresholds.threshold import UNSUPPORTED, Threshold

NARROW = 1.12  # the ratio of two α, between which one branch is taken to follow the other at once
AROUND = 0.15  # the share of α over which the slope of a noisy instability is taken
LEAP = 0.25  # of the `_shape` of the global minimum: a branch that changes so fast may have jumped


@dataclass(frozen=True)
class Contest:
    """Some branches that lack the overlaps `gains`, against some that have them.

    `size` is the square of what the second have gained. If they hold at small α and give way at
    large α, the contest `falls`.
    """

    land: Landscape
    lacking: Sequence[str]
    having: Sequence[str]
    gains: Sequence[str]
    size: Callable[[float, int], float]
    falls: bool = False

    def gap(self, alpha: float, count: int, errors: bool) -> Reading | None:
        """The loss of the side that holds at small α, less the other's."""
        first, second = (self.land.best(x, alpha, count) for x in (self.lacking, self.having))
        if first is None or second is None:
            return None
        a, b = read(first, "train_loss", errors), read(second, "train_loss", errors)
        return self._signed(Reading(a.value - b.value, a.replicas - b.replicas, (first, second)))

    def instability(self, alpha: float, count: int, errors: bool) -> Reading | None:
        point = self.land.best(self.lacking, alpha, count)
        return self._signed(read_growth(point, self.gains, errors))

    def holds(self, alpha: float, count: int, tie: float = 0.0) -> bool:
        """Whether α is past the change.

        Beside a continuous onset the gap is smaller than its noise, and the instability is not. So
        a weak overlap must win by the share `tie` of the loss.
        """
        if not self.land.best(self.lacking, alpha, count):
            return not self.falls
        gap = self._signed(self.gap(alpha, count, False))
        if gap and gap.value > tie * abs(gap.points[0].saddle.loss) * bool(
            gap.points[1].saddle.weak
        ):
            return not self.falls
        return positive(self._signed(self.instability(alpha, count, False))) != self.falls

    def locate(self, rungs: Sequence[float]) -> Threshold:
        """Its status is `found` for a jump, and otherwise `continuous`."""
        nodes = self.land.count, self.land.most
        holds = partial(self.holds, tie=TIE if self.gains else 0.0)
        found = locate(holds, {"gap": self.gap, "growth": self.instability}, rungs, *nodes)
        found = self._widened(found) if found.by == "bisection" else found
        if found.by in ("growth", "bisection") and self.gains and self._grows_from_zero(found):
            return replace(found, status="continuous")
        if found.by == "growth" and found.value is not None:
            # A jump comes before the instability, by less than the first nodes could tell.
            crossed = refine(self.gap, "gap", found.value, self.land.most, self.land.most, TARGET)
            if crossed and crossed.status == "found":
                return crossed
            return locate(self.holds, {"gap": self.gap}, rungs, *nodes)
        return found

    def _widened(self, found: Threshold) -> Threshold:
        """With an error that reaches to the zero of the instability, and takes in that one's own.

        A change is the zero of the gap or of the instability. If bisection met neither, noise has
        decided where a faint branch is found.
        """
        assert found.value is not None and found.error is not None
        alphas = found.value * np.array([1 - AROUND, 1, 1 + AROUND])
        low, here, high = (self.instability(x, self.land.count, x == found.value) for x in alphas)
        if not (low and here and high and high.value > low.value):
            return found
        slope = (high.value - low.value) / (alphas[2] - alphas[0])
        reach = (abs(here.value) + STUDENT_T * standard_error(here.replicas)) / slope
        return replace(found, error=found.error + min(reach, AROUND * found.value))

    def _signed(self, reading: Reading | None) -> Reading | None:
        return negated(reading) if self.falls else reading

    def _grows_from_zero(self, change: Threshold) -> bool:
        """Out of zero the size rises in a straight line: four times as far, it has doubled twice.

        After a jump it has not doubled once. The nearer look is 1% away, or twice the error.
        """
        assert change.value is not None and change.error is not None
        step = min(max(0.01 * change.value, 2 * change.error), 0.2 * change.value)
        count, step = min(self.land.most, 4 * self.land.count), -step if self.falls else step
        near, far = (self.size(change.value + k * step, count) for k in (1, 4))
        return far >= 2 * near


class Transition(NamedTuple):
    alpha: Threshold
    branch_below: str
    branch_above: str

    def columns(self) -> dict[str, float | str | None]:
        kind = {"found": "jump", "continuous": "continuous"}.get(self.alpha.status)
        return {
            "alpha": self.alpha.value,
            "alpha_err": self.alpha.error,
            "branch_below": self.branch_below,
            "branch_above": self.branch_above,
            "status": "found" if kind else self.alpha.status,
            "transition": kind,
        }


def transitions(land: Landscape) -> list[Transition]:
    """Each change of the global minimum between the first rung and the last."""
    found: list[Transition] = []
    if not land.system.is_supported:
        return [Transition(UNSUPPORTED, "", "")]
    for low, high in progress.over(list(pairwise(land.rungs))):
        for change in _between(land, low, high):
            # Beside an onset, noise can turn the order of two losses back and forth.
            if not (found and _repeats(found[-1], change)):
                found.append(change)
    return found


def global_minimum(land: Landscape, alpha: float) -> FixedPoint | None:
    """A branch that another one ties with is tested for a saddle, and comes first if it is none."""
    points = [p for b in land.all if (p := land.point(b, alpha, land.count)).status != "absent"]
    if not points:
        return None
    losses = np.array([point.values["train_loss"] for point in points])
    tied = losses <= losses.min() + TIE * abs(losses.min())
    rivals = [point for point, is_tied in zip(points, tied, strict=True) if is_tied]
    gains = [
        {x for child in rivals for x in land.system.gains(p.branch, child.branch)} for p in rivals
    ]
    saddles = [positive(read_growth(p, list(x), False)) for p, x in zip(rivals, gains, strict=True)]
    return rivals[lowest(losses[tied], np.array(saddles))]


def _between(land: Landscape, low: float, high: float) -> list[Transition]:
    below, above = global_minimum(land, low), global_minimum(land, high)
    if below is None or above is None:
        return [Transition(Threshold("failed"), *(x.branch if x else "" for x in (below, above)))]
    leaps = np.abs(_shape(below) - _shape(above)).max() > LEAP
    if below.branch == above.branch and not leaps:
        return []
    if high / low > NARROW:
        middle = float(f"{(low * high) ** 0.5:.12g}")
        return _between(land, low, middle) + _between(land, middle, high)
    rungs = [low / NARROW**2, low, high, high * NARROW**2]
    if below.branch != above.branch:
        found = _contest(land, below.branch, above.branch).locate(rungs)
    else:
        found = _leap(land, below, above, rungs)
    if found.status in ("below_range", "beyond_range"):  # the two only tie all along
        return []
    return [Transition(found, below.branch, above.branch)]


def _contest(land: Landscape, below: str, above: str) -> Contest:
    falls = bool(land.system.gains(above, below))
    parent, child = (above, below) if falls else (below, above)

    def size(alpha: float, count: int) -> float:
        first, second = (land.best([branch], alpha, count) for branch in (parent, child))
        if first is None or second is None:
            return float(first is None)
        own = [land.system.invariants(point.saddle.state) for point in (first, second)]
        return float(np.abs(own[0] - own[1]).max())

    return Contest(land, [parent], [child], land.system.gains(parent, child), size, falls)


def _leap(land: Landscape, below: FixedPoint, above: FixedPoint, rungs: list[float]) -> Threshold:
    """Between two minima that have the same overlaps, and so are one branch."""

    def holds(alpha: float, count: int) -> bool:
        here = _shape(land.best([below.branch], alpha, count) or below)
        return bool(np.abs(here - _shape(above)).max() < np.abs(here - _shape(below)).max())

    return locate(holds, {}, rungs, land.count, land.most)


def _shape(point: FixedPoint) -> np.ndarray:
    """Its squared overlaps, as shares of q."""
    state = point.saddle.state
    return point.system.invariants(state) / (np.trace(state.q) + 1e-300)


def _repeats(first: Transition, second: Transition) -> bool:
    a, b = first.alpha.value, second.alpha.value
    return first[1:] == second[1:] and (a is None or b is None or b / a < NARROW)
