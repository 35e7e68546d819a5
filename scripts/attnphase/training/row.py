"""What is reported of a trained student."""

from typing import TypedDict

from attnphase.model.heads import HeadColumns


class Trajectory(TypedDict):
    t: list[float]
    q: list[float]
    m: list[float]
    theta: list[float]


class _Columns(TypedDict, total=False):
    status: str
    mechanism: str
    q: float
    m: float
    theta: float
    train_loss: float
    test_error: float
    cos_semantic: float
    cos_positional: float
    gradient: float
    device: str
    curvature: float
    curvature_err: float
    curvature_status: str
    curvature_cos_semantic: float
    curvature_cos_positional: float
    trajectory: Trajectory


class TrainingRow(_Columns, HeadColumns):
    """In the order of training.csv's columns. A run that failed has no numbers."""
