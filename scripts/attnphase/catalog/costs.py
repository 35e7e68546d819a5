"""Rough costs of a grid of cells, for resource requests and the opening message.

Times are for one core of a current server, and leave out the start-up of the job.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from attnphase.extensive import limits as extensive
from attnphase.family.model import RIDGE, Family
from attnphase.inputs import functions, vocabularies
from attnphase.model.arrays import sentences_at_once

Values = Mapping[str, Sequence[Any]]  # axis → its values; and, if known, a model's `shape`, L and R
Seconds = Callable[[Values, bool], float]  # of a mean cell; and whether cells share their tokens

DRAW = 2e-8  # seconds to draw one entry of a token
PRODUCT = 2e-10  # seconds of one gradient, for each entry of the tokens and column of Q
SHARED_PRODUCT = 0.8e-10  # the same, where cells share one matrix product
LONG_SENTENCES = 3  # how much slower the general kernel is than that for two tokens
LAZY_DRAW = 5  # entries that lazy tokens draw in advance, for each token
LAZY_PRODUCT = 1.5e-10  # seconds of one gradient, for each entry of the directions at most
FEWEST_DIRECTIONS = 70  # what an easy run opens in lazy tokens
LANCZOS = 200  # the most steps of `curvature`, each as dear as a gradient
SETTLING, SETTLING_DIRECTIONS = 45, 300  # gradients as a rule, and directions at most
CALL = 2e-5  # seconds of one gradient, however small
ONE_SENTENCE = 1e-4  # seconds of one step of `online`, beside its draw
DESCENT = {"flow": 2, "gd": 2, "sgd": 8}  # seconds of a curve in theory
RANDOM_START = 5  # how much slower one from a random start is
PICTURE_PLANE = 700  # gradients that the plane of a picture is worth
SEQUENCE = 4e-5  # seconds of the histogram task, for each sequence of an epoch
OWN_MODEL = 1.5  # how much slower the theory of a model is, with all its branches
SHAPE = 2, 2  # a usual L and R
TORCH_START = 3.0  # seconds
PLANNING = 6e-4  # seconds that Snakemake takes for each cell, before any job
GATHERING = {"table": 1.2, "figure": 2.0, "report": 1.5, "vocabulary": 30.0}  # seconds of one
PYTHON_MB, SOLVER_MB, TORCH_MB, TABLE_MB = 800, 1500, 4000, 3000


def token_bytes(alpha: float, d: int, L: int) -> int:
    return 4 * round(alpha * d) * L * d


def cell_bytes(values: Values, directions: float = FEWEST_DIRECTIONS) -> float:
    """Of the largest cell: its tokens, and the arrays that one student needs for each sentence.

    Lazy tokens hold two vectors for each direction, and open more of them as they go.
    """
    if "teacher_width" in values:
        return extensive.cell_bytes(values)
    alpha, d, L = max(values["alpha"]), max(values["dim"]), max(lengths(values))
    n, r = round(alpha * d), max(_columns(values))
    tokens = {"dense": 1.2 * token_bytes(alpha, d, L), "lazy": 4 * (n * L + d) * directions * r}
    # Of long sentences, most L × L matrices are formed piece by piece.
    pieces = 100 * min(n, sentences_at_once(L)) * L * L * r + n * L * (40 * L + 100 * r)
    return max(tokens[x] for x in _samplings(values)) + min(100 * n * L * L * r, pieces)


def _samplings(values: Values) -> list[str]:
    """An optimizer that streams its sentences only measures its loss on lazy ones."""
    streams = [method.optimizer.streams for method in values.get("method", [])] or [False]
    return ["lazy" if own else sampling for sampling in values["sampling"] for own in streams]


def sample_mb(values: Values) -> int:
    """A batch holds one set of tokens at a time."""
    directions = max((_directions(method) for method in values.get("method", [])), default=0)
    directions += SETTLING_DIRECTIONS * any(values.get("settle", []))
    if max(lengths(values)) > 2:
        directions *= 3  # a positional cell tries three starts
    return math.ceil(PYTHON_MB + _files_mb(values) + cell_bytes(values, directions) / 1e6)


def theory_mb(values: Values) -> int:
    return SOLVER_MB + _files_mb(values)


def _files_mb(values: Values) -> int:
    torch = TORCH_MB if _needs_torch(values) else 0
    return torch + (TABLE_MB if set(values.get("vocabulary", [])) - {vocabularies.BUILT_IN} else 0)


def loading(values: Values) -> float:
    """Seconds of start-up for a user's code."""
    return TORCH_START if _needs_torch(values) else 0.0


def _needs_torch(values: Values) -> bool:
    named = {*values.get("attention", []), *values.get("teacher_attention", [])}
    return "model" in values or bool(named - {functions.BUILT_IN})


def solving(seconds: float) -> Seconds:
    """`seconds` for the paper's model."""

    def cost(values: Values, shared: bool) -> float:
        own = OWN_MODEL if "model" in values else _roughness(values)
        return seconds * own * _mean(_sizes(values)) / 2

    return cost


def _roughness(values: Values) -> float:
    """A smaller λ/σ⁴ gives more nodes two minima, and so asks for more nodes."""
    ridges = values.get("ridge", [RIDGE])
    ratios = (RIDGE / x * (s / Family.sigma) ** 4 for x in ridges for s in values["sigma"])
    return _mean(min(max(ratio, 0.5), 3) ** 0.75 for ratio in ratios)


def drawing(values: Values, shared: bool) -> float:
    sharing = len(values["omega"]) if shared else 1
    L = _mean(lengths(values))
    entries = {"dense": _entries(values) * L, "lazy": LAZY_DRAW * _width(values)}
    return DRAW * _mean(entries[sampling] for sampling in _samplings(values)) / sharing


def training(values: Values, shared: bool) -> float:
    steps = []
    for method in values["method"]:
        gradients = method.optimizer.gradients() + (LANCZOS if method.curvature else 0)
        gradients += SETTLING * _mean(values["settle"])
        steps.append(gradients * _gradient(values, shared, _directions(method)))
        if method.optimizer.streams:
            calls = (
                _mean(values["alpha"]) * _mean(values["dim"]) * (4 if _needs_torch(values) else 1)
            )
            steps[-1] += ONE_SENTENCE * calls + DRAW * _entries(values) * _mean(lengths(values))
    return drawing(values, shared) + _mean(steps)


def picture(values: Values, shared: bool) -> float:
    return 2 * training(values, shared) + PICTURE_PLANE * _gradient(values, shared, 0)


def descent(values: Values, shared: bool) -> float:
    """Random starts take more steps, and follow their small overlaps too."""
    starts = _mean(RANDOM_START if x == "random" else 1 for x in values.get("init", ["random"]))
    methods = _mean(DESCENT.get(method.name, 0.1) for method in values["method"])
    sharing = len(values["dim"]) if "init" in values else 1
    size = (_mean(_sizes(values)) * _mean(values["alpha"])) ** 0.5 * max(values["effort"])
    return starts * methods * size / sharing


def descent_mb(values: Values) -> int:
    return (1 + max(values["effort"])) * SOLVER_MB + _files_mb(values)


def bayes(values: Values, shared: bool) -> float:
    """Labels without noise need no draws from the posterior."""
    is_sampled = _needs_torch(values) or any(values["score_noise"])
    return (15 if is_sampled else 2) * _mean(values["effort"])


def histogram(values: Values, shared: bool) -> float:
    epochs = _mean(values["epochs"]) + _mean(values["unfreeze_epochs"])
    return SEQUENCE * epochs * _mean(values["samples"])


def _directions(method: Any) -> float:
    return float(method.optimizer.directions() + (2 * LANCZOS if method.curvature else 0))


def _gradient(values: Values, shared: bool, directions: float) -> float:
    dense = (SHARED_PRODUCT if shared else PRODUCT) * _entries(values) * _mean(_sizes(values))
    if max(lengths(values)) > 2:
        dense *= LONG_SENTENCES
    lazy = LAZY_PRODUCT * _width(values) * (FEWEST_DIRECTIONS + directions)
    seconds = {"dense": dense, "lazy": lazy * _mean(r * r for r in _columns(values))}
    return CALL + _mean(seconds[sampling] for sampling in _samplings(values))


def _width(values: Values) -> float:
    """n L + d."""
    return (_mean(values["alpha"]) * _mean(lengths(values)) + 1) * _mean(values["dim"])


def _mean(numbers: Iterable[float]) -> float:
    """Every job imports this module, and `statistics` is slow to load."""
    listed = list(numbers)
    return sum(listed) / len(listed)


def _entries(values: Values) -> float:
    """n d."""
    return _mean(values["alpha"]) * _mean(d * d for d in values["dim"])


def lengths(values: Values) -> list[int]:
    """L."""
    if "mixing" not in values:
        return [L for L, _ in values.get("shape", [SHAPE])]
    sizes = [2 if isinstance(A, str) else len(A) for A in values["mixing"]]
    return [L or size for L in values["tokens"] for size in sizes]


def _sizes(values: Values) -> list[int]:
    """L R."""
    return [L * R for L in lengths(values) for R in _columns(values)]


def _columns(values: Values) -> list[int]:
    """R. The baseline has no student."""
    if "mixing" not in values:
        return [R for _, R in values.get("shape", [SHAPE])]
    sides = [1 if tied else 2 for tied in values.get("tied", [True])]
    ranks, heads = values.get("student_rank", [1]), values.get("heads", [1])
    return [r * h * s for r in ranks for h in heads for s in sides]
