"""The limit in ω, from the best student at α = ∞."""

from dataclasses import replace
from functools import cache

from attnphase.model.arrays import Array
from attnphase.model.base import Task
from attnphase.models.attention.model import RIDGE, Family
from attnphase.models.attention.theory.system import FamilySystem
from attnphase.theory.thresholds.critical import best_student, lead
from attnphase.theory.thresholds.roots import bisected, first_bracket, zero
from attnphase.theory.thresholds.threshold import UNSUPPORTED, Threshold

OMEGAS = (0.0, 0.4, 0.7, 1.0)


def omega_limit(model: Family, norm: float = 0.0, effort: int = 1) -> Threshold:
    """The ω past which attention never beats the baseline. Its own ω and penalties are moot."""
    if not (system := FamilySystem(Task(model, RIDGE), effort)).is_supported:
        return UNSUPPORTED

    @cache
    def deficit(omega: float, count: int) -> Array:
        own = replace(model, omega=min(omega, 1.0))
        student = best_student(FamilySystem(Task(own, RIDGE, 0, norm)), count)
        assert student is not None  # `neither` always exists
        return -lead(student)

    def loses(omega: float, count: int = system.counts.first) -> bool:
        return bool(deficit(omega, count).mean() > 0)

    if isinstance(bracket := first_bracket(loses, OMEGAS), Threshold):
        return bracket
    found = zero(deficit, bracket, system.counts, system.targets["test_error"], "test_error")
    return found or bisected(loses, bracket, system.counts)
