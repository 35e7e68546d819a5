"""The test error and the observables under other test distributions."""

from matplotlib.figure import Figure

from attnphase.results.figures.compared import looks
from attnphase.results.figures.comparison import BEST_RUNS
from attnphase.results.figures.curve_panels import Curves
from attnphase.results.tables.cells import Tables
from attnphase.results.tables.measured import lowest
from attnphase.results.tables.shift import TESTED
from attnphase.study.catalog.axes import axis_named


def shift(tables: Tables) -> Figure:
    """Students that were trained on the study's task are tested with some fields changed. Lines
    join the theory's global minimum at each α of the grid.
    """
    model, shifted = tables.model, tables["shifted"]
    changed = [x for x in shifted if x.startswith(TESTED)]
    axes, tests = (
        [axis_named(x.removeprefix(TESTED), model) for x in changed],
        shifted.groupby(changed),
    )
    labels = [", ".join(a.said(x) for a, x in zip(axes, at, strict=True)) for at, _ in tests]
    curves = Curves(model, model.tested)
    for (_, rows), look in zip(tests, looks(labels), strict=True):
        curves.key(look)
        curves.theory(rows[rows.is_global.eq(True)], look.colour, f"theory, {look.label}")
        if len(runs := rows[rows.source == "training"]):
            best = lowest(tables["training"], ["alpha", "seed"]).reset_index()
            curves.training(runs.merge(best[["alpha", "seed", "init"]]), look)
    if (shifted.source == "training").any():
        curves.figure.explained.append(BEST_RUNS)
    curves.log_x(shifted.alpha.min(), shifted.alpha.max())
    return curves.finished()
