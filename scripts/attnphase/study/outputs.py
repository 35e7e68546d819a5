"""The tables and figures that a study has."""

from collections.abc import Iterator
from itertools import product
from typing import TypedDict

from attnphase.catalog.axes import AXES
from attnphase.catalog.figures import FIGURE_AXES, FIGURES, FigureKind
from attnphase.catalog.tables import TABLES
from attnphase.config.schema import Config


class FigureEntry(TypedDict):
    name: str
    kind: str
    title: str
    where: dict[str, str]  # the spelling of each axis that it holds fixed
    compared: str | None


def tables(config: Config) -> list[str]:
    return [name for name, table in TABLES.items() if table.wanted(config)]


def figures(config: Config) -> list[FigureEntry]:
    grid = {a: [AXES[a].spell(x) for x in AXES[a].chosen(config)] for a in FIGURE_AXES}
    found: list[FigureEntry] = []
    for kind in FIGURES.values():
        asked = "all" in config["figures"] or kind.name in config["figures"]
        if not (asked and kind.wanted(config)):
            continue
        if not kind.compares:
            found += _entries(kind, grid, None)
        for axis in kind.compares:
            if len(grid[axis]) > 1:
                found += _entries(kind, grid, axis)
    return found


def _entries(
    kind: FigureKind, grid: dict[str, list[str]], compared: str | None
) -> Iterator[FigureEntry]:
    """One figure for each combination of the axes that it does not span."""
    fixed = [axis for axis in grid if axis not in (*kind.spans, compared)]
    for texts in product(*(grid[axis] for axis in fixed)):
        where = dict(zip(fixed, texts, strict=True))
        name, title = [kind.name, compared] if compared else [kind.name], []
        for key, text in where.items():
            axis, varies = AXES[key], len(grid[key]) > 1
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
