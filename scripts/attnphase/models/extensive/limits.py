"""What a training cell of extensive rank needs, and which are refused."""

from collections.abc import Mapping, Sequence
from typing import Any

Values = Mapping[str, Sequence[Any]]

MOST_OPERATIONS = 2.5e11  # of one gradient, for each thread of a CPU: half an hour for a run
VECTORS = 40  # of the size of W, that L-BFGS holds


def operations(values: Values) -> float:
    """Of one gradient of the largest cell: 4 n L d²."""
    return 4 * max(values["alpha"]) * _length(values) * float(max(values["dim"])) ** 4


def cell_bytes(values: Values) -> float:
    alpha, d, L = max(values["alpha"]), max(values["dim"]), _length(values)
    widest = max(1, *values["student_width"], *values["teacher_width"])
    return 4 * d * d * (alpha * L * (d + 14 * L) + VECTORS * widest)


def refusal(values: Values, gb: float, threads: float) -> str:
    """Why these cells cannot be trained, if they cannot."""
    alpha, d = max(values["alpha"]), max(values["dim"])
    if round(min(values["alpha"]) * min(values["dim"]) ** 2) < 1:
        return f"alpha = {min(values['alpha']):g} gives no sentence at dim = {min(values['dim'])}."
    if 0 in values["init_scale"]:
        return "init_scale = 0 starts at W = 0, where the gradient vanishes. Raise it."
    if (need := cell_bytes(values) / 1e9) > gb:
        why = f"need {need:,.1f} GB of memory, over the limit of {gb:,.1f} GB"
    elif (work := operations(values)) > threads * MOST_OPERATIONS:
        why = f"take {work:.1e} operations for each gradient, over the limit of "
        why += f"{MOST_OPERATIONS:.1e} for each of the CPU's `threads`"
    else:
        return ""
    return (
        f"dim = {d} with alpha = {alpha:g} gives {round(alpha * d * d):,} sentences, which {why}. "
        "Lower dim to 200 or less, as studies/extensive.yaml does, or set seeds: 0 for the theory "
        "alone, which does not depend on dim."
    )


def _length(values: Values) -> int:
    return max(L or 2 for L in values["tokens"])
