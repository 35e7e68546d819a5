"""What is reported of the searches, in the order of thresholds.csv's columns."""

import math
from dataclasses import dataclass
from typing import TypedDict


@dataclass(frozen=True)
class Threshold:
    """A `value` with the half-width of its 95% interval, and the quantity whose zero it is."""

    status: str
    value: float | None = None
    error: float | None = None
    by: str | None = None

    def __repr__(self) -> str:
        value, error = (math.nan if x is None else x for x in (self.value, self.error))
        return with_error(value, error, self.status)


def with_error(value: float, error: float, status: str) -> str:
    """`1.2509 ± 0.0009`, with the error rounded up to one digit; or the reason for no value."""
    if math.isnan(value):
        return status.replace("_", " ")
    text = f"{value:.3f}"
    if error == math.inf:
        text += " (open interval)"
    elif error > 0:
        digits = max(0, -math.floor(math.log10(error)))
        text = f"{value:.{digits}f} ± {math.ceil(error * 10**digits) / 10**digits:.{digits}f}"
    return text if status == "found" else f"{text} ({status})"


class ScanPoint(TypedDict):
    """A fixed point that a search met. An absent branch has no numbers."""

    alpha: float
    branch: str
    status: str
    q: float | None
    m: float | None
    theta: float | None
    train_loss: float | None
    test_error: float | None


class CurvePoint(ScanPoint):
    growth: float | None  # the largest factor of an overlap that the branch holds at zero
    replicon: float | None
    q_err: float | None
    m_err: float | None
    theta_err: float | None
    train_loss_err: float | None
    test_error_err: float | None


class CurveRow(TypedDict):
    status: str
    baseline_error: float
    scan: list[CurvePoint]


class ThresholdRow(TypedDict):
    status: str
    alpha_c: float | None
    alpha_c_err: float | None
    alpha_c_status: str
    alpha_l: float | None
    alpha_l_err: float | None
    alpha_l_status: str
    scan: list[ScanPoint]


class BoundaryRow(TypedDict):
    status: str
    alpha_semantic_onset: float | None
    alpha_semantic_onset_err: float | None
    alpha_semantic_onset_status: str
    alpha_positional_end: float | None
    alpha_positional_end_err: float | None
    alpha_positional_end_status: str
    alpha_positional_end_by: str | None


class LimitRow(TypedDict):
    status: str
    omega_limit: float | None
    omega_limit_err: float | None
    omega_limit_status: str


class StabilityRow(TypedDict):
    status: str
    alpha_semantic_stable: float | None
    alpha_semantic_stable_err: float | None
    alpha_semantic_stable_status: str
