"""The tables and figures of a study, and what each is made from."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

from attnphase.cells.paths import encode
from attnphase.config.schema import Config
from attnphase.study import grids


class Sources(NamedTuple):
    """Kinds of cell, other tables and config keys."""

    cells: tuple[str, ...] = ()
    tables: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()


TABLES = {
    "theory.csv": Sources(cells=("theory",)),
    "training.csv": Sources(cells=("training",), keys=("cutoff",)),
    "baseline.csv": Sources(cells=("baseline",)),
    "thresholds.csv": Sources(cells=("threshold", "boundary", "limit")),
    "thresholds_measured.csv": Sources(tables=("training.csv", "baseline.csv")),
    "thresholds.tex": Sources(tables=("thresholds.csv",)),
    "theory_scan.csv": Sources(cells=("threshold",)),
    "random_starts.csv": Sources(tables=("training.csv",)),
    "random_thresholds.csv": Sources(tables=("training.csv",)),
    "trajectories.csv": Sources(cells=("training",), keys=("cutoff",)),
    "pictures.json": Sources(cells=("picture",)),
}
_COMPARED = ("sigma", "ridge", "mixing", "student_rank", "teacher_rank", "method")
_AXES = ("alpha", "omega", "dim", *_COMPARED)


def tables(config: Config) -> list[str]:
    random = "random" in config.init
    wanted = {
        "random_starts.csv": random,
        "random_thresholds.csv": random,
        "trajectories.csv": config.trajectory,
        "pictures.json": config.pictures,
    }
    return [name for name in TABLES if wanted.get(name, True)]


def figures(config: Config) -> list[dict[str, Any]]:
    """Each figure's name, its kind, the axes that it spans, and the values of the others."""
    grid = grids.grid(config, "training")
    found = []
    for kind, spans in _spans(config):
        if "all" not in config.figures and kind not in config.figures:
            continue
        fixed = [axis for axis in _AXES if axis not in spans]
        for values in product(*(grid[axis] for axis in fixed)):
            where = dict(zip(fixed, values, strict=True))
            named = [a for a in fixed if len(grid[a]) > 1 or (kind, a) == ("transition", "omega")]
            parts = [kind, *spans[-1:] * (kind == "comparison")]
            parts += [f"{axis}={_label(config, axis, where[axis])}" for axis in named]
            found.append({"name": "_".join(parts), "kind": kind, "spans": spans, "where": where})
    return found


def _spans(config: Config) -> Iterator[tuple[str, tuple[str, ...]]]:
    yield "transition", ("alpha",)
    yield "loss_map", ("alpha", "omega")
    yield "error_map", ("alpha", "omega")
    yield "phase_diagram", ("alpha", "omega", "dim", "method")
    for axis in _COMPARED:
        if len(grids.values(config, "training", axis)) > 1:
            yield "comparison", ("alpha", axis)
    if len(config.dim) > 1:
        yield "finite_size", ("dim",)
    if "random" in config.init:
        yield "random_starts", ("alpha", "omega")
        yield "random_gap", ("alpha", "omega", "dim", "method")
    if config.trajectory:
        yield "trajectories", ("alpha",)
    if config.pictures:
        yield "risk_plane", ("alpha", "method")
        yield "attention", ("method",)


def _label(config: Config, axis: str, text: str) -> str:
    if axis == "mixing":
        return f"A{1 + [encode(A) for A in config.mixing].index(text)}"
    return "amp" if text.startswith("amp") else text.removesuffix("_traced")
