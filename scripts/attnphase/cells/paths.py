"""A cell's path holds all that determines it, and nothing else.

Jobs read their settings from the path, never from the config. So studies share cells, and no edit
to a config can put other numbers under a cell's name.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

Grid = Mapping[str, Sequence[str]]  # axis → its values, as they appear in paths

_MODEL = ("code", "mixing", "student_rank", "teacher_rank", "sigma")
AXES = {
    "theory": (*_MODEL, "ridge", "alpha", "omega", "branch"),
    "training": (*_MODEL, "ridge", "method", "dim", "alpha", "seed", "omega", "init"),
    "baseline": ("code", "mixing", "teacher_rank", "sigma", "dim", "alpha", "seed", "omega"),
    "threshold": (*_MODEL, "ridge", "alpha_max", "omega"),
    "boundary": (*_MODEL, "ridge", "alpha_max", "omega"),
    "limit": _MODEL,
    "picture": (*_MODEL, "ridge", "dim", "alpha", "seed", "omega"),
}
_INTEGERS = ("student_rank", "teacher_rank", "dim", "seed")
_WORDS = ("code", "branch", "init", "method")


def encode(value: Any) -> str:
    """One spelling for each value: 1.0 is `1`, and a matrix is `0.6_0.4+0.4_0.6`."""
    if isinstance(value, float):
        return f"{value + 0.0:.12g}"
    if isinstance(value, list | tuple):
        rows = ["_".join(encode(float(x)) for x in row) for row in value]
        # A folder's name has at most 255 bytes.
        return ("+" if sum(map(len, rows)) < 200 else "/").join(rows)
    return str(value)


def decode(axis: str, text: str) -> Any:
    if axis == "mixing":
        return tuple(tuple(map(float, row.split("_"))) for row in re.split("[+/]", text))
    return text if axis in _WORDS else int(text) if axis in _INTEGERS else float(text)


def regex(axis: str) -> str:
    """What the axis's values look like, for Snakemake's wildcard constraints."""
    if axis == "mixing":
        return r"[0-9_.+/e-]+"
    return r"[a-z0-9_.+-]+" if axis in _WORDS else r"[0-9.e+-]+"


def pattern(kind: str) -> str:
    """The path below the folder of cells, with a {field} for each axis."""
    *folders, before, last = (f"{axis}={{{axis}}}" for axis in AXES[kind])
    return "/".join([kind, *folders, f"{before}_{last}.json"])


def expand(kind: str, grid: Grid) -> Iterator[tuple[str, dict[str, str]]]:
    """The path and the encoded settings of each cell of a grid."""
    template = pattern(kind)
    for values in product(*grid.values()):
        cell = dict(zip(grid, values, strict=True))
        yield template.format_map(cell), cell


def parse(kind: str, path: str) -> tuple[str, dict[str, str]]:
    """The folder of cells that `path` lies in, and its encoded settings."""
    fields = {axis: f"(?P<{axis}>{regex(axis)})" for axis in AXES[kind]}
    match = re.fullmatch("(?P<root>.*)/" + pattern(kind).format_map(fields), path)
    if match is None:
        raise ValueError(f"not the path of a {kind} cell: {path}")
    return match["root"], {axis: match[axis] for axis in AXES[kind]}


def encode_method(optimizer: str, *settings: object, trajectory: bool = False) -> str:
    """An optimizer with the settings that it reads: `flow_750`, `gd_0.15_5000`, `lbfgs_traced`."""
    return "_".join([optimizer, *map(encode, settings), *["traced"] * trajectory])


def decode_method(text: str) -> dict[str, Any]:
    optimizer, *settings = text.removesuffix("_traced").split("_")
    method: dict[str, Any] = {"optimizer": optimizer, "trajectory": text.endswith("_traced")}
    if optimizer == "flow":
        method["time"] = float(settings[0])
    elif optimizer in ("gd", "adam"):
        method |= {"step": float(settings[0]), "steps": int(settings[1])}
    return method
