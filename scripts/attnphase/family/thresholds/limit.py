"""The best student as α → ∞, which decides when a threshold does not exist."""

from dataclasses import replace
from functools import cache

from attnphase.family.baseline import limit_error
from attnphase.family.model import RIDGE, Family
from attnphase.family.theory.system import FamilySystem
from attnphase.model.arrays import Array
from attnphase.model.estimate import standard_error
from attnphase.theory.diagram import Diagram
from attnphase.theory.point import FixedPoint
from attnphase.theory.row import STUDENT_T
from attnphase.theory.system import System
from attnphase.thresholds.reading import best
from attnphase.thresholds.roots import bisected, first_bracket, zero
from attnphase.thresholds.threshold import UNSUPPORTED, Threshold

ALPHA_INFINITE = 1e5  # the test error is within about 1/α of its limit
OMEGAS = (0.0, 0.4, 0.7, 1.0)


def unlimited(system: System) -> Diagram:
    return Diagram(system, ALPHA_INFINITE, ALPHA_INFINITE)


def best_student(system: System, count: int) -> FixedPoint:
    """The global minimum with unlimited data."""
    found = best(unlimited(system), system.branches, ALPHA_INFINITE, count)
    assert found is not None  # `neither` always exists
    return found


def lead(point: FixedPoint) -> Array:
    """The replicas of the baseline's test error minus attention's."""
    assert isinstance(point.system, FamilySystem)
    return limit_error(point.system.model) - point.replicas["test_error"]


def never_wins(student: FixedPoint) -> bool:
    """Whether the best student loses to the baseline by more than the quadrature error."""
    return bool(lead(student).mean() + STUDENT_T * standard_error(lead(student)) < 0)


def omega_limit(model: Family) -> Threshold:
    """The ω past which attention never beats the baseline. Neither the model's ω nor λ matters."""
    if not (system := FamilySystem(model, RIDGE)).is_supported:
        return UNSUPPORTED

    @cache
    def deficit(omega: float, count: int) -> Array:
        return -lead(
            best_student(FamilySystem(replace(model, omega=min(omega, 1.0)), RIDGE), count)
        )

    def loses(omega: float, count: int = system.counts.first) -> bool:
        return bool(deficit(omega, count).mean() > 0)

    if isinstance(bracket := first_bracket(loses, OMEGAS), Threshold):
        return bracket
    found = zero(deficit, bracket, system.counts, system.targets["test_error"], "test_error")
    return found or bisected(loses, bracket, system.counts)
