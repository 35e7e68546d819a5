"""The tables and figures that a study has."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import TypedDict

from attnphase.catalog.axes import AXES
from attnphase.catalog.figures import FIGURE_AXES, FIGURES, FigureKind
from attnphase.catalog.tables import TABLES
from attnphase.cells.paths import Grid, parts
from attnphase.cells.revisions import Code
from attnphase.config.schema import Config
from attnphase.study import grids


class FigureEntry(TypedDict):
    name: str
    kind: str
    title: str
    where: dict[str, str]  # the spelling of each axis that it holds fixed
    compared: str | None


def tables(config: Config, code: Code | None = None) -> list[str]:
    """Those that it wants, and has the cells for."""
    kinds, found = grids.kinds(config, code), list[str]()
    for name, table in TABLES.items():
        sourced = set(table.tables) <= set(found) and set(table.cells[:1]) <= set(kinds)
        if sourced and table.wanted(config):
            found.append(name)
    return found


def figures(config: Config) -> list[FigureEntry]:
    grid = {a: [AXES[a].spell(x) for x in AXES[a].chosen(config)] for a in FIGURE_AXES}
    members = [{a: [AXES[a].spell(x) for x in own[a]] for a in own} for own in config["members"]]
    found: list[FigureEntry] = []
    for kind in FIGURES.values():
        asked = "all" in config["figures"] or kind.name in config["figures"]
        if not (asked and kind.wanted(config)):
            continue
        if not kind.compares:
            found += _entries(kind, grid, members, None)
        for axis in kind.compares:
            if len(grid[axis]) > 1:
                found += _entries(kind, grid, members, axis)
    return found


def _entries(
    kind: FigureKind, grid: Grid, members: Sequence[Grid], compared: str | None
) -> Iterator[FigureEntry]:
    """One figure for each combination of the axes that it does not span."""
    fixed = [axis for axis in grid if axis not in (*kind.spans, compared)]
    points: dict[tuple[str, ...], set[str]] = {}  # with the values that are compared there
    for part in parts(grid, members):
        for texts in product(*(part[axis] for axis in fixed)):
            points.setdefault(texts, set()).update(part[compared] if compared else [])
    for texts, values in points.items():
        if compared and len(values) < 2:
            continue
        where = dict(zip(fixed, texts, strict=True))
        name, title = [kind.name, compared] if compared else [kind.name], []
        for key, text in where.items():
            axis, varies = AXES[key], len(grid[key]) > 1
            if members and key in members[0] and text == axis.usual():
                varies = False  # a member goes by what sets it apart
            if varies or key in kind.named:
                name.append(f"{key}={axis.label(text, grid[key])}")
            if varies or axis.headline or text != axis.usual():
                title.append(axis.title(text))
        yield FigureEntry(
            name="_".join(name),
            kind=kind.name,
            title=", ".join(title),
            where=where,
            compared=compared,
        )
