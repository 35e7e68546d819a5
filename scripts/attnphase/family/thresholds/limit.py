"""The best student as α → ∞, which decides when a threshold does not exist."""

from dataclasses import replace

from attnphase.family.baseline import limit_error
from attnphase.family.model import RIDGE, Family
from attnphase.family.theory.system import FamilySystem
from attnphase.model.estimate import standard_error
from attnphase.theory.find import FixedPoint
from attnphase.theory.row import STUDENT_T
from attnphase.theory.system import System
from attnphase.thresholds.landscape import Landscape, Reading, negated, positive, read
from attnphase.thresholds.roots import locate
from attnphase.thresholds.threshold import UNSUPPORTED, Threshold

ALPHA_INFINITE = 1e5  # the test error is within about 1/α of its limit


def best_student(system: System, count: int) -> FixedPoint:
    """The global minimum with unlimited data."""
    best = Landscape(system).best(system.branches, ALPHA_INFINITE, count)
    assert best is not None  # `neither` always exists
    return best


def lead(point: FixedPoint, errors: bool) -> Reading:
    """The baseline's test error minus attention's."""
    assert isinstance(point.system, FamilySystem)
    error, baseline = read(point, "test_error", errors), limit_error(point.system.model)
    return Reading(baseline - error.value, baseline - error.replicas, error.points)


def never_wins(best: FixedPoint) -> bool:
    """Whether the best student loses to the baseline by more than the quadrature error."""
    reading = lead(best, errors=True)
    return reading.value + STUDENT_T * standard_error(reading.replicas) < 0


def omega_limit(model: Family) -> Threshold:
    """The ω past which attention never beats the baseline. Neither the model's ω nor λ matters."""
    if not (system := FamilySystem(model, RIDGE)).is_supported:
        return UNSUPPORTED

    def deficit(omega: float, count: int, errors: bool) -> Reading | None:
        own = FamilySystem(replace(model, omega=min(omega, 1.0)), RIDGE)
        return negated(lead(best_student(own, count), errors))

    def loses(omega: float, count: int) -> bool:
        return positive(deficit(omega, count, False))

    _, count, most = system.counts
    return locate(loses, {"test_error": deficit}, [0.0, 0.4, 0.7, 1.0], count, most)
