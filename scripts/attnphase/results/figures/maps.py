"""Maps of tiles: the phases or any column over two axes, and two differences from training."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import (
    CenteredNorm,
    LinearSegmentedColormap,
    ListedColormap,
    LogNorm,
    Normalize,
)
from matplotlib.figure import Figure

from attnphase.model.arrays import Array
from attnphase.results.figures.legend import entry, key, legend, remark
from attnphase.results.figures.numbers import record
from attnphase.results.figures.plane import Plane, is_logarithmic, is_wide
from attnphase.results.figures.sheet import explain, panels, picked
from attnphase.results.figures.style import (
    CHANGES,
    COLOURS,
    LINES,
    colours,
    declared,
    flag,
    kinds_of_change,
    literal,
    note,
    start_colour,
    value_name,
)
from attnphase.results.figures.threshold_lines import threshold_line
from attnphase.results.tables.cells import Tables, settings
from attnphase.results.tables.measured import loss_gap, lowest, with_baseline

PHASES, TRAINED = "phases", "training_"
HEAT = ListedColormap(colormaps["YlGnBu"](np.linspace(0, 0.75, 256)))  # black is for the lines


def loss_map(tables: Tables, axis: str) -> Figure:
    """The training loss from a start without the order parameter minus that from one with it,
    averaged over seeds. A tile has the colour of the start that ends lower. It is white if they
    tie, or end on one side. The line is the theory's α_c.
    """
    model, training = tables.model, tables["training"]
    gap = loss_gap(training, ["alpha", axis, "seed"], model)
    first, second = (side[0] for side in model.sides())
    sides = [start_colour(init, tables) for init in (first, second)]
    figure = _difference(tables, axis, gap, "alpha_c", sides, f"training loss: {first} − {second}")
    if gap is None:
        note(figure.axes[0], f"training lacks the {first}\nor the {second} start")
    return figure


def error_map(tables: Tables, axis: str) -> Figure:
    """The baseline's test error minus the student's, for each seed's run of lowest loss, averaged
    over seeds. Pink: the baseline is better. Orange: the student is. The line is the theory's α_l.
    """
    best = lowest(with_baseline(tables["training"], tables["baseline"]), ["alpha", axis, "seed"])
    sides, label = [COLOURS["baseline"], COLOURS["semantic"]], "test error: baseline − student"
    return _difference(tables, axis, best.baseline - best.test_error, "alpha_l", sides, label)


def _difference(
    tables: Tables, axis: str, by_seed: pd.Series | None, line: str, sides: list[str], label: str
) -> Figure:
    figure, (ax,) = panels(1, aspect=0.8)
    plane, training = Plane(ax, tables, axis), tables["training"]
    if by_seed is not None:
        mean = by_seed.groupby(["alpha", axis]).mean()
        ok = (training.status == "converged").groupby([training.alpha, training[axis]]).all()
        shades = LinearSegmentedColormap.from_list("", [sides[0], "white", sides[1]])
        # Scaled to the weaker side, so that the boundary shows however lopsided the values are.
        weaker, stronger = sorted([mean.clip(upper=0).abs().max(), mean.clip(lower=0).max()])
        norm = CenteredNorm(halfrange=np.nanmax([weaker, stronger / 4, 1e-9]))
        mesh = plane.trained_tiles(mean, ok, cmap=shades.with_extremes(bad="0.85"), norm=norm)
        figure.colorbar(mesh, ax=ax, label=label, extend="both")
        if training.alpha.nunique() == 1:
            ax.set_xlim(0, 1.2 * np.nanmax([training.alpha.max(), *tables["thresholds"][line]]))
    threshold_line(ax, tables, line, axis)
    legend(figure)
    return figure


def any_map(tables: Tables, x: str, y: str) -> Figure:
    """Each tile is a point of the grid, and shows the theory's global minimum there."""
    theory = tables["theory"]
    grid = pd.MultiIndex.from_product([np.unique(theory[axis]) for axis in (x, y)], names=[x, y])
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
    figure.panel_names = [PHASES, *columns]
    for ax, panel in zip(axes, names, strict=True):
        plane, (side, name) = Plane(ax, tables, y, x), columns.get(panel, ("", PHASES))
        rows = sources[side].set_index([x, y])
        if panel == PHASES:
            _phases(plane, rows.branch.reindex(grid))
        else:  # theory and training share their scale
            both = pd.concat([table[name] for table in sources.values() if name in table])
            norm = (LogNorm if is_wide(both) else Normalize)(both.min(), both.max())
            _heat(plane, rows, name, grid, norm, is_training=side == TRAINED)
        if side != TRAINED:
            plane.failed_fixed_points()
        empty = grid.difference(rows.index).to_frame()
        flag(ax, empty[x], empty[y], "no numbers")
        _boundaries(plane, grid)
    legend(figure)
    return figure


def _phases(plane: Plane, branches: pd.Series) -> None:
    names, palette = list(branches.dropna().unique()), colours(plane.tables)
    shades = ListedColormap([palette[name] for name in names] or ["white"])
    codes = branches.map({name: k for k, name in enumerate(names)})
    plane.tiles(codes, cmap=shades, vmin=-0.5, vmax=shades.N - 0.5, alpha=0.45)
    for name, rows in branches.groupby(branches):
        key(plane.ax, literal(name), palette[name], alpha=0.45, lw=7, solid_capstyle="butt")
        record(plane.ax, name, *(rows.index.get_level_values(k) for k in (0, 1)))


def _heat(
    plane: Plane, rows: pd.DataFrame, name: str, grid: pd.Index, norm: Normalize, is_training: bool
) -> None:
    values = rows[name].astype(float).groupby(level=[0, 1]).mean().reindex(grid)
    words = value_name(name, plane.tables.model), "in training" if is_training else "in theory"
    if is_training:
        ok = (rows.status == "converged").groupby(level=[0, 1]).all()
        mesh = plane.trained_tiles(values, ok, " ".join(words), cmap=HEAT, norm=norm)
        explain(plane.ax, "In training it shows the mean over each seed's run of lowest loss.")
    else:
        mesh = plane.tiles(values, cmap=HEAT, norm=norm)
        record(plane.ax, " ".join(words), *(grid.get_level_values(k) for k in (0, 1)), value=values)
    plane.ax.figure.colorbar(mesh, ax=plane.ax, label="\n".join(words))


def _boundaries(plane: Plane, grid: pd.MultiIndex) -> None:
    tables, at, found = plane.tables, [x for x in grid.names if x != "alpha"], []
    if not tables.model.order_parameter:
        changes = kinds_of_change(tables["transitions"])
        for (_, _, how), rows in changes.groupby(["branch_below", "branch_above", "transition"]):
            found.append((rows.groupby(at).alpha.min(), CHANGES[how]))
    for name in declared(tables.model):
        rows = tables["thresholds"].set_index(at)
        is_unsure = rows[f"{name}_status"] == "not_converged"
        found.append((rows[name].astype(float).mask(is_unsure), LINES[name]))
        if is_unsure.any():
            remark(plane.ax, f"{LINES[name]['label']} is left out where it did not converge")
    for threshold, style in found:
        look = {"color": "black", "ls": style["ls"], "lw": 1.1}
        for line in _crossings(plane, threshold, grid):
            plane.ax.plot(*line.T, gid=style["label"], **look)
            entry(plane.ax, style["label"], **look)
            explain(plane.ax, "On a line, a threshold in α equals the α of the tiles.")


def _crossings(plane: Plane, threshold: pd.Series, grid: pd.MultiIndex) -> list[Array]:
    """Return the lines on which log(threshold/α) is zero, each as points of shape (some, 2)."""
    x, y = (level.to_numpy(float) for level in grid.levels)
    if plane.x == "alpha":
        return [np.column_stack([threshold.reindex(y), y])] if threshold.notna().any() else []
    ratios = threshold.reindex(grid).unstack(plane.x) / plane.tables["theory"].alpha.iloc[0]
    gaps = np.log(ratios.to_numpy())
    if not (gaps > 0).any() or not (gaps < 0).any():
        return []
    scaled = [np.log(axis) if is_logarithmic(axis) else axis for axis in (x, y)]
    lines = Figure().subplots().contour(scaled[0], scaled[1], gaps, [0]).allsegs[0]
    return [np.where([is_logarithmic(x), is_logarithmic(y)], np.exp(line), line) for line in lines]
