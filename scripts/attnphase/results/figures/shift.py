"""The test error and the observables under other test distributions."""

from matplotlib.figure import Figure

from attnphase.results.figures.legend import key, legend
from attnphase.results.figures.numbers import record
from attnphase.results.figures.sheet import panels
from attnphase.results.figures.style import (
    ALPHA,
    SHAPES,
    UNSOLVED,
    both,
    flag,
    log_x,
    points,
    shades,
    value_name,
    wrapped,
)
from attnphase.results.tables.cells import Tables
from attnphase.results.tables.measured import lowest
from attnphase.results.tables.shift import TESTED
from attnphase.study.catalog.axes import axis_named


def shift(tables: Tables) -> Figure:
    """Students that were trained on the study's task, and are tested with some fields changed.
    Lines join the theory's global minimum at each α of the grid. Points are each seed's run of
    lowest loss, as means over seeds with standard errors.
    """
    model, rows = tables.model, tables["shifted"]
    changed = [x for x in rows if x.startswith(TESTED)]
    names = model.tested
    figure, axes = panels(names, aspect=0.7, sharex=True)
    tests = rows.groupby(changed)
    for k, ((values, own), colour) in enumerate(zip(tests, shades(len(tests)), strict=True)):
        said = (axis_named(x.removeprefix(TESTED), model).said for x in changed)
        label = wrapped(", ".join(words(x) for words, x in zip(said, values, strict=True)))
        theory = own[own.is_global.eq(True)].sort_values("alpha")
        failed, runs = theory[theory.status != "converged"], own[own.source == "training"]
        if len(runs):
            starts = lowest(tables["training"], ["alpha", "seed"]).reset_index()
            best = runs.merge(starts[["alpha", "seed", "init"]])
        for ax, name in zip(axes, names, strict=True):
            ax.plot(
                theory.alpha, theory[name], color=colour, lw=1.4, marker="_" * (len(theory) == 1)
            )
            record(ax, f"theory, {label}", theory.alpha, theory[name], err=theory[f"{name}_err"])
            flag(ax, failed.alpha, failed[name], UNSOLVED)
            key(ax, label, colour)
            if len(runs):
                look = best.status == "converged", colour, SHAPES[k % len(SHAPES)], label
                points(ax, best.alpha, best[name], *look)
            both(ax, trains=len(runs) > 0)
    for ax, name in zip(axes, names, strict=True):
        ax.set(xlabel=ALPHA, ylabel=value_name(name, model))
        log_x(ax, rows.alpha.min(), rows.alpha.max())
    legend(figure)
    return figure
