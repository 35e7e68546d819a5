"""α_c, where the global minimum first has θ > 0, and α_l, where it first beats the baseline."""

from dataclasses import replace

from attnphase.family.branches import WITH_THETA
from attnphase.family.thresholds.limit import best_student, lead, never_wins
from attnphase.model.arrays import Array
from attnphase.theory.diagram import LOWEST, Curve, Diagram
from attnphase.thresholds.changes import global_minimum, transitions
from attnphase.thresholds.reading import best, grid
from attnphase.thresholds.roots import bisected, first_bracket, zero
from attnphase.thresholds.threshold import UNSUPPORTED, Threshold


def alpha_c_and_l(diagram: Diagram, alpha_max: float) -> tuple[Threshold, Threshold]:
    if not diagram.system.is_supported:
        return UNSUPPORTED, UNSUPPORTED
    critical = _alpha_c(diagram, alpha_max)
    linear = _alpha_l(diagram, alpha_max, critical)
    if linear.status == "beyond_range":
        limit = best_student(diagram.system, diagram.system.counts.first)
        if critical.status == "beyond_range" and limit.values["theta"] == 0:
            return Threshold("never"), Threshold("never")
        if never_wins(limit):
            return critical, Threshold("never")
    return critical, linear


def _sees(curve: Curve) -> bool:
    return curve.branch in WITH_THETA


def _alpha_c(diagram: Diagram, alpha_max: float) -> Threshold:
    if (first := global_minimum(diagram, LOWEST, _sees)) and _sees(first):
        return Threshold("below_range")
    change = next(transitions(diagram, alpha_max, _sees), None)
    return change.alpha if change else Threshold("beyond_range")


def _alpha_l(diagram: Diagram, alpha_max: float, critical: Threshold) -> Threshold:
    """With θ = 0 attention is independent of the teacher's and cannot win, so α_l ≥ α_c."""
    if critical.status in ("beyond_range", "failed"):
        return Threshold(critical.status)
    system, seeing = diagram.system, [x for x in diagram.branches if x in WITH_THETA]

    def advantage(alpha: float, count: int) -> Array | None:
        point = best(diagram, seeing, alpha, count)
        return lead(point) if point and point.status == "converged" else None

    def wins(alpha: float, count: int = system.counts.first) -> bool:
        found = advantage(alpha, count)
        return found is not None and found.mean() > 0

    first = critical.value and min(alpha_max, critical.value + (critical.error or 0))
    bracket = first_bracket(wins, grid(diagram, first, alpha_max))
    if isinstance(bracket, Threshold):
        is_at_once = (
            first and bracket.status == "below_range"
        )  # the jump takes it past the baseline
        return replace(critical, status="found") if is_at_once else bracket
    found = zero(advantage, bracket, system.counts, 2 * system.targets["test_error"], "test_error")
    return found or bisected(wins, bracket, system.counts)
