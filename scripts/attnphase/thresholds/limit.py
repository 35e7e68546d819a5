"""The best student as α → ∞, which decides when a threshold does not exist."""

from dataclasses import replace

from attnphase.baseline.limit import limit_error
from attnphase.model.task import Task
from attnphase.theory.branches import is_supported
from attnphase.theory.find import FixedPoint, node_counts, standard_error
from attnphase.theory.row import STUDENT_T
from attnphase.thresholds.landscape import Landscape, Reading, positive, read
from attnphase.thresholds.roots import UNSUPPORTED, Threshold, locate

ALPHA_INFINITE = 1e5  # the test error is within about 1/α of its limit


def best_student(task: Task, count: int) -> FixedPoint:
    """The global minimum with unlimited data."""
    landscape = Landscape(task)
    best = landscape.best(landscape.all, ALPHA_INFINITE, count)
    assert best is not None  # `neither` always exists
    return best


def lead(point: FixedPoint, errors: bool) -> Reading:
    """The baseline's test error minus attention's."""
    error, baseline = read(point, "test_error", errors), limit_error(point.task)
    return Reading(baseline - error.value, baseline - error.replicas, error.points)


def never_wins(best: FixedPoint) -> bool:
    """Whether the best student loses to the baseline by more than the quadrature error."""
    reading = lead(best, errors=True)
    return reading.value + STUDENT_T * standard_error(reading.replicas) < 0


def omega_limit(task: Task) -> Threshold:
    """The ω past which attention never beats the baseline. `task.omega` is ignored."""
    if not is_supported(task):
        return UNSUPPORTED

    def deficit(omega: float, count: int, errors: bool) -> Reading:
        point = best_student(replace(task, omega=min(omega, 1.0)), count)
        reading = lead(point, errors)
        return Reading(-reading.value, -reading.replicas, reading.points)

    def loses(omega: float, count: int) -> bool:
        return positive(deficit(omega, count, False))

    _, count, most = node_counts(task)
    return locate(loses, {"test_error": deficit}, [0.0, 0.4, 0.7, 1.0], count, most)
