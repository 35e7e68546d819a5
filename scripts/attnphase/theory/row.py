"""What is reported of a fixed point."""

from typing import TypedDict

from attnphase.model.heads import HeadColumns

STUDENT_T = 2.365  # from a standard error on eight scrambles to half a 95% interval


class _Columns(TypedDict, total=False):
    status: str
    q: float
    m: float
    theta: float
    train_loss: float
    test_error: float
    q_err: float
    m_err: float
    theta_err: float
    train_loss_err: float
    test_error_err: float
    V: float | None
    active_rank: int
    residual: float
    quadrature_error: float
    nodes: int
    replicon: float
    two_minima_share: float
    inner_jumps: bool
    theta_growth: float
    m_growth: float
    split_growth: float


class TheoryRow(_Columns, HeadColumns):
    """In the order of theory.csv's columns. An absent branch has `status` and `nodes` alone."""
