"""α_c, where the global minimum first has θ > 0, and α_l, where it first beats the baseline."""

from dataclasses import replace

from attnphase.family.branches import WITH_THETA
from attnphase.family.thresholds.limit import best_student, lead, never_wins
from attnphase.theory.find import FixedPoint
from attnphase.thresholds.changes import Contest
from attnphase.thresholds.landscape import Landscape, Reading, positive
from attnphase.thresholds.roots import locate
from attnphase.thresholds.threshold import UNSUPPORTED, Threshold


def alpha_c_and_l(land: Landscape) -> tuple[Threshold, Threshold]:
    if not land.system.is_supported:
        return UNSUPPORTED, UNSUPPORTED
    limit = best_student(land.system, land.count)
    critical = _alpha_c(land)
    if critical.status == "beyond_range" and limit.values["theta"] == 0:
        critical = Threshold("never")
    return critical, Threshold("never") if never_wins(limit) else _alpha_l(land, critical)


def _alpha_c(land: Landscape) -> Threshold:
    def theta_squared(alpha: float, count: int) -> float:
        best = land.best(land.all, alpha, count)
        return best.values["theta"] ** 2 if best else 0.0

    blind = [branch for branch in land.all if branch not in WITH_THETA]
    return Contest(land, blind, _seeing(land), ["theta"], theta_squared).locate(land.rungs)


def _seeing(land: Landscape) -> list[str]:
    return [branch for branch in land.all if branch in WITH_THETA]


def _alpha_l(land: Landscape, critical: Threshold) -> Threshold:
    """With θ = 0 attention is independent of the teacher's and cannot win, so α_l ≥ α_c."""
    if critical.status in ("beyond_range", "failed", "never"):
        return Threshold(critical.status)

    def advantage(alpha: float, count: int, errors: bool) -> Reading | None:
        point = land.best(_seeing(land), alpha, count)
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
    return land.best(_seeing(land), threshold.value + threshold.error, land.count)
