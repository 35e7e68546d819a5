"""What is reported of a fixed point."""

from typing import TypedDict


class TheoryRow(TypedDict, total=False):
    """In the order of theory.csv's columns. An absent branch has `status` and `nodes` alone."""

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
