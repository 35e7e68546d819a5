"""Rough costs of a grid of cells, for resource requests and the opening message.

Times are for one core of a current server, and leave out the start-up of the job.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

Values = Mapping[str, Sequence[Any]]  # axis → its values
Seconds = Callable[[Values, bool], float]  # of a mean cell; and whether cells share their tokens

DRAW = 2e-8  # seconds to draw one entry of a token
PRODUCT = 2e-10  # seconds of one gradient, for each entry of the tokens and column of Q
SHARED_PRODUCT = 0.8e-10  # the same, where cells share one matrix product
LONG_SENTENCES = 3  # how much slower the general kernel is than that for two tokens
CALL = 2e-5  # seconds of one gradient, however small
PICTURE_PLANE = 700  # gradients that the plane of a picture is worth
PYTHON_MB, NUMBA_MB, TORCH_MB = 800, 1500, 4000


def token_bytes(alpha: float, d: int, L: int) -> int:
    return 4 * round(alpha * d) * L * d


def cell_bytes(values: Values) -> float:
    """Of the largest cell: its tokens, and the arrays that one student needs for each sentence."""
    alpha, d, L = max(values["alpha"]), max(values["dim"]), max(map(len, values["mixing"]))
    r = max(values.get("student_rank", [1]))
    return 1.2 * token_bytes(alpha, d, L) + 100 * round(alpha * d) * L * L * r


def sample_mb(values: Values) -> int:
    """A batch holds one set of tokens at a time."""
    return math.ceil(PYTHON_MB + cell_bytes(values) / 1e6)


def theory_mb(values: Values) -> int:
    return NUMBA_MB


def solving(seconds: float) -> Seconds:
    """`seconds` for two tokens at rank one, which have a kernel of their own."""

    def cost(values: Values, shared: bool) -> float:
        return seconds * _mean(1 if size == 2 else size**2 for size in _sizes(values))

    return cost


def drawing(values: Values, shared: bool) -> float:
    sharing = len(values["omega"]) if shared else 1
    return DRAW * _entries(values) * _mean(map(len, values["mixing"])) / sharing


def training(values: Values, shared: bool) -> float:
    gradients = _mean(method.optimizer.gradients() for method in values["method"])
    return drawing(values, shared) + gradients * _gradient(values, shared)


def picture(values: Values, shared: bool) -> float:
    return 2 * training(values, shared) + PICTURE_PLANE * _gradient(values, shared)


def _gradient(values: Values, shared: bool) -> float:
    seconds = (SHARED_PRODUCT if shared else PRODUCT) * _entries(values) * _mean(_sizes(values))
    if max(map(len, values["mixing"])) > 2:
        seconds *= LONG_SENTENCES
    return seconds + CALL


def _mean(numbers: Iterable[float]) -> float:
    """Every job imports this module, and `statistics` is slow to load."""
    listed = list(numbers)
    return sum(listed) / len(listed)


def _entries(values: Values) -> float:
    """n d."""
    return _mean(values["alpha"]) * _mean(d * d for d in values["dim"])


def _sizes(values: Values) -> list[int]:
    """L r."""
    return [len(A) * r for A in values["mixing"] for r in values["student_rank"]]
