"""A cell's path holds all that determines it, and nothing else.

Jobs read their settings from the path, never from the config. So studies share cells, and no edit
to a config can put other numbers under a cell's name.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from typing import Any

from attnphase.study.catalog.axes import AXES
from attnphase.study.catalog.experiments import EXPERIMENTS
from attnphase.study.catalog.kinds import KINDS

Cell = Mapping[str, str]  # `code` and each axis of a kind → its spelling
Grid = Mapping[str, Sequence[str]]

# These axes are always in a path, in this order. Any other is left out at its default.
_ALWAYS = (
    *("mixing", "student_rank", "teacher_rank", "sigma", "ridge", "method", "alpha_max"),
    *("dim", "alpha", "seed", "omega", "init", "branch"),
)
VALUE = "[A-Za-z0-9_.~@+/-]+"


@cache
def defaults(kind: str) -> dict[str, str | None]:
    """The axes that are left out of a path at their default, with its spelling."""
    axes = sorted(KINDS[kind].axes)
    later = [a for a in axes if a not in _ALWAYS or (kind, a) == ("picture", "method")]
    return {axis: AXES[axis].usual() for axis in later}


@cache
def pattern(kind: str, axes: tuple[str, ...]) -> str:
    """The path below the folder of cells, with a {field} for each axis. `field` fills one."""
    always = [a for a in _ALWAYS if a in axes and a not in defaults(kind)]
    parts = [f"{axis}={{{axis}}}" for axis in always]
    later = "".join(f"{{{axis}}}" for axis in defaults(kind) if axis in axes)
    name = "_".join(parts[-2:]) or "cell"
    return f"{kind}/code={{code}}/{later}" + "/".join([*parts[:-2], f"{name}.json"])


def field(kind: str, axis: str, text: str) -> str:
    """What stands in the axis's {field}: its spelling, or for a later axis a folder or nothing."""
    if axis not in defaults(kind):
        return text
    return "" if text == defaults(kind)[axis] else f"{axis}={text}/"


def text_of(kind: str, axis: str, filled: str) -> str:
    """The inverse of `field`."""
    if axis not in defaults(kind):
        return filled
    return filled[len(axis) + 1 : -1] if filled else str(defaults(kind)[axis])


def regex(kind: str, axis: str) -> str:
    """What may stand in the axis's {field}."""
    if axis == "code":
        return "[0-9a-f]+"
    return f"(?:{axis}={VALUE}/)?" if axis in defaults(kind) else VALUE


def fill(kind: str, fields: Grid) -> Iterator[str]:
    """The pattern with each combination of these fields."""
    for filled in product(*fields.values()):
        yield pattern(kind, tuple(fields)).format_map(dict(zip(fields, filled, strict=True)))


def expand(
    kind: str, grid: Grid, members: Sequence[Grid] = ()
) -> Iterator[tuple[str, dict[str, str]]]:
    """The path and the spelt settings of each cell of a grid, or of the `members` in it."""
    for part in parts(grid, members):
        fields = {axis: [field(kind, axis, text) for text in texts] for axis, texts in part.items()}
        for path, texts in zip(fill(kind, fields), product(*part.values()), strict=True):
            yield path, dict(zip(part, texts, strict=True))


def parts(grid: Grid, members: Sequence[Grid]) -> list[Grid]:
    """Grids that hold each cell of the members once. Without members, that is the whole grid."""
    if not members:
        return [grid]
    axes = [axis for axis in grid if axis in members[0]]
    points = dict.fromkeys(x for member in members for x in product(*(member[a] for a in axes)))
    return [{**grid, **{a: [text] for a, text in zip(axes, x, strict=True)}} for x in points]


def parse(kind: str, path: str) -> tuple[str, dict[str, str]]:
    """The folder of cells that `path` lies in, and its spelt settings."""
    for experiment in (x for x in EXPERIMENTS if kind in x.kinds):
        axes = ("code", *experiment.axes_of(kind))
        groups = {axis: f"(?P<{axis}>{regex(kind, axis)})" for axis in axes}
        if match := re.fullmatch("(?P<root>.*)/" + pattern(kind, axes).format_map(groups), path):
            return match["root"], {axis: text_of(kind, axis, match[axis]) for axis in axes}
    raise ValueError(f"not the path of a {kind} cell: {path}")


def settings(cell: Cell) -> dict[str, Any]:
    """The value of each axis."""
    return {axis: AXES[axis].read(text) for axis, text in cell.items() if axis != "code"}


def values(grid: Grid) -> dict[str, list[Any]]:
    """The values of each axis."""
    return {a: [AXES[a].read(text) for text in grid[a]] for a in grid if a != "code"}
