"""α_c, where the global minimum first has θ > 0, and α_l, where it first beats the baseline."""

from dataclasses import replace

from attnphase.theory.branches import is_supported
from attnphase.theory.find import FixedPoint
from attnphase.thresholds.landscape import Landscape, Reading, positive, read, read_growth
from attnphase.thresholds.limit import best_student, lead, never_wins
from attnphase.thresholds.roots import TARGET, UNSUPPORTED, Threshold, locate, refine


def transitions(land: Landscape) -> tuple[Threshold, Threshold]:
    """α_c and α_l."""
    if not is_supported(land.task):
        return UNSUPPORTED, UNSUPPORTED
    limit = best_student(land.task, land.count)
    critical = _alpha_c(land)
    if critical.status == "beyond_range" and limit.values["theta"] == 0:
        critical = Threshold("never")
    return critical, Threshold("never") if never_wins(limit) else _alpha_l(land, critical)


def _alpha_c(land: Landscape) -> Threshold:
    def gap(alpha: float, count: int, errors: bool) -> Reading | None:
        blind = land.best(land.without_theta, alpha, count)
        seeing = land.best(land.with_theta, alpha, count)
        if blind is None or seeing is None:
            return None
        a, b = read(blind, "train_loss", errors), read(seeing, "train_loss", errors)
        return Reading(a.value - b.value, a.replicas - b.replicas, (blind, seeing))

    def instability(alpha: float, count: int, errors: bool) -> Reading | None:
        return read_growth(land.best(land.without_theta, alpha, count), "theta", errors)

    def holds(alpha: float, count: int) -> bool:
        # Just past a continuous onset the gap is smaller than its noise; the instability is not.
        return positive(gap(alpha, count, False)) or positive(instability(alpha, count, False))

    found = locate(holds, {"gap": gap, "growth": instability}, land.rungs, land.count, land.most)
    if found.by in ("growth", "bisection") and _grows_from_zero(land, found):
        return replace(found, status="continuous")
    if found.by == "growth" and found.value is not None:
        # A jump comes before the instability, by less than the first nodes could tell.
        crossed = refine(gap, "gap", found.value, land.most, land.most, TARGET)
        if crossed and crossed.status == "found":
            return crossed
        return locate(holds, {"gap": gap}, land.rungs, land.count, land.most)
    return found


def _grows_from_zero(land: Landscape, critical: Threshold) -> bool:
    """Out of zero θ² rises in a straight line, so four times as far past α_c it has doubled twice.

    After a jump it has not doubled once. The nearer look is 1% past α_c, or twice its error.
    """
    assert critical.value is not None and critical.error is not None
    step, squares = max(0.01 * critical.value, 2 * critical.error), []
    for alpha in (critical.value + step, critical.value + 4 * step):
        count = min(land.most, 4 * land.count)
        best = land.best(land.all, alpha, count)
        squares.append(best.values["theta"] ** 2 if best else 0.0)
    return squares[1] >= 2 * squares[0]


def _alpha_l(land: Landscape, critical: Threshold) -> Threshold:
    """With θ = 0 attention is independent of the teacher's and cannot win, so α_l ≥ α_c."""
    if critical.status in ("beyond_range", "failed", "never"):
        return Threshold(critical.status)

    def advantage(alpha: float, count: int, errors: bool) -> Reading | None:
        point = land.best(land.with_theta, alpha, count)
        return lead(point, errors) if point else None

    def holds(alpha: float, count: int) -> bool:
        return positive(advantage(alpha, count, False))

    rungs = land.rungs
    if critical.value is not None:
        above = _just_above(land, critical)
        if above and positive(lead(above, False)) and holds(critical.value, land.count):
            return replace(critical, status="found")  # the jump itself takes it past the baseline
        rungs = [critical.value, *(alpha for alpha in rungs if alpha > critical.value)]
    return locate(holds, {"test_error": advantage}, rungs, land.count, land.most)


def _just_above(land: Landscape, threshold: Threshold) -> FixedPoint | None:
    assert threshold.value is not None and threshold.error is not None
    return land.best(land.with_theta, threshold.value + threshold.error, land.count)
