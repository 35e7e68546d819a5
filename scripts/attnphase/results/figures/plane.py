"""The phases and any column of results, over any two axes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.figure import Figure

from attnphase.model.arrays import Array
from attnphase.results.figures.curves import UNSURE
from attnphase.results.figures.legend import entry, key, legend, remark
from attnphase.results.figures.maps import edges
from attnphase.results.figures.numbers import record
from attnphase.results.figures.sheet import panels, picked
from attnphase.results.figures.style import (
    CHANGES,
    LINES,
    UNSOLVED,
    axis_name,
    colours,
    flag,
    hollow,
    kinds_of_change,
    literal,
    log_x,
    log_y,
    value_name,
)
from attnphase.results.tables.cells import Tables, settings
from attnphase.results.tables.measured import lowest

PHASES, TRAINED = "phases", "training_"
WIDE = 8  # the ratio of its ends from which an axis, or a scale of colours, is logarithmic


def plane(tables: Tables, x: str, y: str) -> Figure:
    """Each tile is a point of the grid. Its phase is the branch of the theory's global minimum, and
    a heat map has a value there, or in training the mean over each seed's run of lowest loss. A
    line is where a located threshold in α, interpolated between the tiles, equals the α there.
    """
    theory = tables["theory"]
    sources = {"": theory[theory.is_global.eq(True)].drop_duplicates([x, y])}
    if "training" in tables:
        sources[TRAINED] = lowest(tables["training"], [x, y, "seed"]).reset_index()
    columns = {
        side + name: (side, name)
        for side, rows in sources.items()
        for name in rows.select_dtypes("number")
        if name not in settings(rows) and rows[name].notna().any()
    }
    usual = [PHASES, *(side + "test_error" for side in sources if side + "test_error" in columns)]
    names = [name for name in picked() if name in (PHASES, *columns)] or usual
    figure, axes = panels(names, aspect=0.8, sharex=True)
    figure.panel_names, grid = [PHASES, *columns], [np.unique(theory[axis]) for axis in (x, y)]
    for ax, panel in zip(axes, names, strict=True):
        side, name = columns.get(panel, ("", PHASES))
        rows = sources[side].set_index([y, x])
        if panel == PHASES:
            _phases(ax, tables, rows.branch, grid)
        else:
            label = f"{value_name(name, tables.model)}\n{'in training' if side else 'in theory'}"
            both = pd.concat([own[name] for own in sources.values() if name in own])
            _heat(ax, rows[name], grid, label, both)
        _doubts(ax, rows.status, grid, bool(side))
        _boundaries(ax, tables, x, y, grid)
        ax.set(xlabel=axis_name(x, tables.model), ylabel=axis_name(y, tables.model))
        for values, logarithmic in zip(grid, (log_x, log_y), strict=True):
            if _is_wide(values):
                logarithmic(ax)
        ax.set(xlim=_edges(grid[0])[[0, -1]], ylim=_edges(grid[1])[[0, -1]])
    legend(figure)
    return figure


def _is_wide(values: Any) -> bool:
    return bool(values.max() >= WIDE * values.min() > 0)


def _edges(values: Array) -> Array:
    return np.exp(edges(np.log(values))) if _is_wide(values) else edges(values)


def _table(values: pd.Series, grid: list[Array]) -> pd.DataFrame:
    means = values.astype(float).groupby(level=[0, 1]).mean()
    return means.unstack().reindex(index=grid[1], columns=grid[0])


def _tiles(ax: Axes, values: pd.Series, grid: list[Array], **style: Any) -> Any:
    return ax.pcolormesh(*map(_edges, grid), _table(values, grid), rasterized=True, **style)


def _phases(ax: Axes, tables: Tables, branches: pd.Series, grid: list[Array]) -> None:
    names, palette = list(branches.unique()), colours(tables)
    if names:
        own = ListedColormap([palette[name] for name in names])
        _tiles(
            ax,
            branches.map(names.index),
            grid,
            cmap=own,
            vmin=-0.5,
            vmax=len(names) - 0.5,
            alpha=0.45,
        )
    for name, rows in branches.groupby(branches):
        key(ax, literal(name), palette[name], alpha=0.45, lw=7, solid_capstyle="butt")
        record(ax, name, *(rows.index.get_level_values(k) for k in (1, 0)))


def _heat(ax: Axes, values: pd.Series, grid: list[Array], label: str, among: pd.Series) -> None:
    """Theory and training share their scale. It stops short of black, which the lines have."""
    scale = (LogNorm if _is_wide(among) else Normalize)(among.min(), among.max())
    shades = ListedColormap(colormaps["YlGnBu"](np.linspace(0, 0.75, 256)))
    mesh = _tiles(ax, values, grid, cmap=shades, norm=scale)
    ax.figure.colorbar(mesh, ax=ax, label=label)
    record(ax, label.replace("\n", " "), *np.meshgrid(*grid), value=_table(values, grid))


def _doubts(ax: Axes, status: pd.Series, grid: list[Array], is_training: bool) -> None:
    x, y = np.meshgrid(*grid)
    shares = _table(status != "converged" if is_training else status.isin(UNSURE), grid).to_numpy()
    flag(ax, x[np.isnan(shares)], y[np.isnan(shares)], "no numbers")
    if not is_training:
        flag(ax, x[shares > 0], y[shares > 0], UNSOLVED)
    elif (shares > 0).any():
        ax.plot(x[shares > 0], y[shares > 0], "o", ms=2, mfc="white", mec="0.2", mew=0.5)
        hollow(ax)


def _boundaries(ax: Axes, tables: Tables, x: str, y: str, grid: list[Array]) -> None:
    model, found = tables.model, []
    if not model.order_parameter:
        changes = kinds_of_change(tables["transitions"])
        for (_, _, how), rows in changes.groupby(["branch_below", "branch_above", "transition"]):
            found.append((rows.rename(columns={"alpha": "at"}), CHANGES[how]))
    for name in ["alpha_c"] * bool(model.order_parameter) + ["alpha_l"] * bool(model.baseline):
        rows = tables["thresholds"].rename(columns={name: "at"})
        is_unsure = rows[f"{name}_status"] == "not_converged"
        found.append((rows.assign(at=rows["at"].mask(is_unsure)), LINES[name]))
        if is_unsure.any():
            remark(ax, f"{LINES[name]['label']} is left out where it did not converge")
    for rows, style in found:
        look = {"color": "black", "ls": style["ls"], "lw": 1.1}
        for line in _located(rows, tables["theory"], x, y, grid):
            ax.plot(*line.T, gid=style["label"], **look)
            entry(ax, style["label"], **look)


def _located(
    rows: pd.DataFrame, theory: pd.DataFrame, x: str, y: str, grid: list[Array]
) -> list[Array]:
    """The lines on which log(threshold/α) is zero, as points (some, 2)."""
    if x == "alpha":
        at = rows.groupby(y)["at"].min().reindex(grid[1]).to_numpy(float)
        return [np.column_stack([at, grid[1]])] * bool(np.isfinite(at).any())
    gaps = np.log(_table(rows.set_index([y, x])["at"], grid).to_numpy() / theory.alpha.iloc[0])
    scaled = [np.log(own) if _is_wide(own) else own for own in grid]
    if not (gaps > 0).any() or not (gaps < 0).any():
        return []
    lines = Figure().subplots().contour(scaled[0], scaled[1], gaps, [0]).allsegs[0]
    return [np.where(list(map(_is_wide, grid)), np.exp(line), line) for line in lines]
