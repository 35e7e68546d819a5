"""What is reported of a run."""

from typing import TypedDict


class Scores(TypedDict):
    attention_self: float
    attention_twin: float
    attention_other: float
    semantic_score: float
    positional_score: float
    token_dependence: float
    position_dependence: float


class _Columns(TypedDict):
    status: str
    accuracy: float
    accuracy_unfrozen: float
    distance_trained: float
    distance_unfrozen: float
    train_accuracy: float
    device: str
    curve: list[dict[str, float]]
    sequences: list[list[int]]
    matrices: list[list[list[float]]]


class HistogramRow(_Columns, Scores):
    """In the order of histogram.csv's columns. Scores and matrices are those before unfreezing."""
