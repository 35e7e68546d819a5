"""What is reported of the searches, in the order of thresholds.csv's columns."""

from typing import TypedDict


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
