"""Every declared axis changes the cells that it claims to, no others, and is never pooled."""

from dataclasses import fields
from functools import cache
from pkgutil import resolve_name

import pytest

from attnphase.catalog.axes import AXES
from attnphase.catalog.experiments import FAMILY
from attnphase.catalog.figures import EVERY_FIGURE, FIGURE_AXES
from attnphase.catalog.keys import Section
from attnphase.catalog.kinds import KINDS, TASK
from attnphase.catalog.optimizers import OPTIMIZERS, keys_of
from attnphase.catalog.tables import TABLES
from attnphase.cells import paths, store
from attnphase.config.schema import validate
from attnphase.family.model import Family
from attnphase.study import figures, grids, outputs
from attnphase.study.cell_rule import CellRule
from attnphase.study.plans import table_plan
from attnphase.tables.agreement import agreement
from attnphase.tables.build import build, read_all
from attnphase.training.backend import Backend
from reference import BASES, compute, kept

BASE = {"alpha": 2, "omega": 0.3, "dim": 24, "seeds": [0], "init": "semantic"}
BASE |= {"trajectory": True, "pictures": True}
OWNER = {key.name: name for name in OPTIMIZERS for key in keys_of(name)}
CASES = [(axis, key) for axis in AXES.values() for key in axis.config_keys()]
COUNTED = [case for case in CASES if case[1].section is Section.HISTOGRAM]
# tests/test_any_model.py tries `model` and `parameters`, and tests/test_extensive.py the widths.
OTHERS = Section.STUDY, Section.HISTOGRAM, Section.EXTENSIVE
CASES = [case for case in CASES if case[1].section not in OTHERS]
SOLVABLE = FAMILY.kinds
SWEPT = [(axis, key) for axis, key in CASES if isinstance(validate({})[key.name], tuple)]
every_key = pytest.mark.parametrize("axis, key", CASES, ids=[key.name for _, key in CASES])
SEARCHES = ("threshold", "boundary", "stability", "limit", "curve", "transition")
DESCENTS = ("dynamics", "escape")
QUICK = [name for name in SOLVABLE if name not in (*SEARCHES, *DESCENTS, "bayes")]
# The only axes that a table may pool. Every other one keeps its own rows.
POOLED = {
    "thresholds_measured": {"alpha", "seed", "init"},
    "random_starts": {"seed", "init"},
    "random_thresholds": {"alpha", "seed", "init"},
    "theory_gaps": {"seed"},
    "saddles": {"alpha", "seed", "init"},
    "threshold_limits": {"alpha", "seed", "init", "dim"},
    "escape_times": {"seed", "init"},
    "escape_growth": {"seed", "init", "dim"},
    "theory_scan": {"alpha_max"},
    "theory_curves": {"alpha"},
    "bayes_curves": {"alpha"},
    "best_ridge": {"ridge"},
    "best_ridge_thresholds": {"ridge", "alpha"},
    "heads": {"seed", "heads"},
}


def pair(key):
    """The base config, and the same with this key at its example."""
    base = BASE | {"optimizer": OWNER.get(key.name, "flow")}
    base |= {"tokens": 2} if key.name == "tokens" else {}
    base |= {"heads": 2} if key.name == "init_scale" else {}  # their starts all have noise
    return validate(base), validate(base | {key.name: key.example})


def cells(config, kind):
    return {path for path, _ in paths.expand(kind, grids.grid(config, kind))}


def numbers(config, kind):
    """The kind's numbers when it is handed the value of every axis, claimed or not."""
    values = {name: axis.chosen(config)[0] for name, axis in AXES.items()}
    branches = ("positional", "semantic") if kind == "theory" else ("semantic",)
    return [_numbers(kind, tuple((values | {"branch": b}).items())) for b in branches]


@cache
def _numbers(kind, items):
    arguments = [Backend()] if KINDS[kind].on_device else []
    ((_, row),) = resolve_name(KINDS[kind].compute)([dict(items)], *arguments)
    return kept(store._plain(row))


def test_the_task_and_its_axes_are_the_same():
    assert {field.name for field in fields(Family)} == set(TASK) - {
        "model",
        "parameters",
        "ridge",
        "tokens",
    }


def test_every_record_names_a_function():
    names = [kind.compute for kind in KINDS.values()] + [table.build for table in TABLES.values()]
    assert all(callable(resolve_name(name)) for name in names)
    assert all(resolve_name(figure.draw).__doc__ for figure in EVERY_FIGURE)


@every_key
def test_it_changes_the_paths_that_it_claims(axis, key):
    base, moved = pair(key)
    for name in SOLVABLE:
        if (name, axis.name) == ("curve", "alpha"):  # two grids share the octaves that both span
            assert cells(base, name) != cells(moved, name)
        elif axis.name in KINDS[name].axes:
            assert not cells(base, name) & cells(moved, name), name
        else:
            assert cells(base, name) == cells(moved, name), name
        for path, cell in paths.expand(name, grids.grid(moved, name)):
            assert paths.parse(name, f"root/{path}") == ("root", cell)
        assert CellRule(moved, name).seconds(grids.grid(moved, name)) > 0


@every_key
@pytest.mark.parametrize("kind", QUICK)
def test_it_changes_the_numbers_that_it_claims(axis, key, kind):
    base, moved = pair(key)
    assert (numbers(base, kind) != numbers(moved, kind)) == (axis.name in KINDS[kind].axes)


@pytest.mark.parametrize("axis, key", COUNTED, ids=[key.name for _, key in COUNTED])
def test_it_changes_the_histogram_task(axis, key):
    base = BASES["histogram"]
    assert compute("histogram", base) != compute("histogram", base | {key.name: key.example})


def test_the_theory_of_descent_depends_on_all_that_training_does_but_its_sample():
    for kind in DESCENTS:
        left_out = set(KINDS["training"].axes) - set(KINDS[kind].axes) - {"init"}
        assert left_out == {"seed", "sampling", "token_law", "settle"}


def test_a_search_depends_on_all_that_the_theory_does():
    for kind in SEARCHES:
        left_out = set(KINDS["theory"].axes) - set(KINDS[kind].axes) - {"alpha", "branch"}
        assert left_out == ({"omega", "ridge"} if kind == "limit" else set())


def stand_in(kind, cell):
    """A result with the right fields. What is tested is how the tables tell cells apart."""
    values = dict.fromkeys(["q", "m", "theta", "train_loss", "test_error"], 1.0)
    values |= dict.fromkeys(
        ["test_error_err", "train_loss_err", "curvature", "curvature_cos_semantic"], 0.1
    )
    student = {"status": "converged", "cos_semantic": 1, "cos_positional": 0, **values}
    student |= {"alpha_l": 2, "alpha_l_err": 0.1}
    student["changes"] = [{"alpha": 1, "status": "found"}]
    student |= {"statuses": ["converged"], "overlaps": [{"overlap": "theta"}]}
    path = {"t": [0], **{name: [x] for name, x in values.items()}}
    scan = [{"alpha": 1, "branch": "semantic", "status": "converged", **values}]
    return student | {"trajectory": path, "scan": scan, "students": {"semantic": student}}


@pytest.mark.parametrize("axis, key", SWEPT, ids=[key.name for _, key in SWEPT])
def test_no_table_or_figure_pools_it(axis, key, tmp_path):
    base, moved = (
        validate(c.saved() | {"init": [*c["init"], "positional", "random"]}) for c in pair(key)
    )
    if key.name == "init":
        base = validate(base.saved() | {"init": "positional"})
        moved = validate(base.saved() | {"init": "random"})
    both = validate(base.saved() | {key.name: [*base[key.name], *moved[key.name]]})
    for kind in SOLVABLE:
        for path, cell in paths.expand(kind, grids.grid(both, kind)):
            store.write(tmp_path / "cells" / path, kind, cell, stand_in(kind, cell))
    names = list(FAMILY.tables)
    if axis.name != "heads":
        names.remove("heads.csv")
    for name in names:
        build(name, table_plan(outputs.as_targets(both), name), tmp_path / "cells", tmp_path)
    tables = read_all(tmp_path, names)
    for name in set(names) - {"thresholds.tex"}:
        stem = name.partition(".")[0]
        table, used = tables[stem], table_plan(outputs.as_targets(both), name)["grids"].values()
        values = max(len(grid.get(axis.name, [])) for grid in used)
        if values and axis.name not in POOLED.get(stem, ()):
            column = key.name if key.name in table else axis.name
            column = TABLES[name].renamed.get(column, column)
            assert table[column].value_counts().nunique() == 1, name
            assert table[column].nunique() == values, name
    assert len(tables["training"]) == agreement(tables["training"], tables["theory"]).runs.sum()
    assert tables["theory"].is_global.sum() * tables["theory"].branch.nunique() == len(
        tables["theory"]
    )
    drawn = [x for kind in FAMILY.figures for x in figures.possible(both, kind)]
    assert len({figure["name"] for figure in drawn}) == len(drawn)
    for figure in drawn if axis.name in FIGURE_AXES else ():
        spans = next(kind.spans for kind in FAMILY.figures if kind.name == figure["kind"])
        assert (
            axis.name in (*spans, *figure["compared"])
            or axis.title(figure["where"][axis.name]) in figure["title"]
        )
