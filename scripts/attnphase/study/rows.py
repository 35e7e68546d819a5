"""These functions decide which columns a row of results has, and in which order.

A row has its cell's settings first, and then the results. The tables and the Python API share this
module, so it must not import pandas.

Here a column is a column of a table. An argument `model` is the model's description. Its `values`
name the columns that sum up a student, such as the losses and the overlaps. Its `more_of_theory`
and `more_of_training` name the further columns of those two tables. A suffix `_err` marks an error
bar.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from attnphase.model.description import NONZERO, Description
from attnphase.model.observables import TEST
from attnphase.study.catalog.axes import AXES, axis_named
from attnphase.study.catalog.columns import CURVATURE, DIAGNOSTICS, RUN_COLUMNS

# These columns come first. The other settings follow in the order of their axes.
_LEADING_COLUMNS = [
    *("alpha", "omega", "sigma", "ridge", "dim", "seed", "init", "branch", "optimizer", "time"),
    *("tokens", "mixing", "student_rank", "teacher_rank", "method"),
]
BASELINE_COLUMNS = ["status", "test_error", "test_error_theory"]  # the results in baseline.csv


def columns_of(axes: Iterable[str]) -> list[str]:
    """Return the columns that these axes have in a table, in the table's order."""
    names = list(dict.fromkeys(name for axis in axes for name in axis_named(axis).column_names()))
    leading = [name for name in _LEADING_COLUMNS if name in names]
    return leading + [name for name in names if name not in _LEADING_COLUMNS]


SETTING_COLUMNS = columns_of(AXES)


def settings_among(
    columns: Collection[str], fields: Sequence[str], but: Iterable[str] = ()
) -> list[str]:
    """Return those of a table's `columns` that hold settings, in their standard order.

    The settings are the columns of the axes, and the model's `fields`. Those of the axes and fields
    named in `but` are left out. Naming `parameters` there leaves out all the fields.
    """
    excluded = list(but)
    if "init" in columns:  # for a training run, `branch` is a result: it is where the run ended
        excluded.append("branch")
    # A field hides the axis or column of the same name.
    excluded_axes = (name for name in excluded if name not in fields)
    left_out = [column for column in columns_of(excluded_axes) if column not in fields]
    if excluded_fields := [name for name in fields if name in excluded or "parameters" in excluded]:
        left_out += [*excluded_fields, "parameters"]  # that column holds all the fields together
    ordered: list[str] = []
    for name in SETTING_COLUMNS:
        if name == "parameters":
            ordered.extend(fields)
        ordered.append(name)
    return [name for name in dict.fromkeys(ordered) if name in columns and name not in left_out]


def theory_result_columns(model: Description, results: Iterable[str]) -> list[str]:
    """Return the columns of theory.csv that follow the settings.

    `results` are the names that the cells hold, which show whether there are columns of sparsity.
    """
    errors = [f"{name}_err" for name in model.values]
    numbers = [*model.values, *errors, *DIAGNOSTICS, *model.more_of_theory, *_sparsities(results)]
    return ["status", "is_global", *numbers, "stable", "is_tie", "past_replica_symmetry", "reason"]


def training_result_columns(
    model: Description, results: Collection[str], optimizers: set[str]
) -> list[str]:
    """Return the columns of training.csv that follow the settings, for runs of these optimizers.

    `results` are the names that the cells hold, which show whether there are columns of sparsity,
    and whether any run gives a reason for its status.
    """
    names = ["status", *dict.fromkeys([model.ending, "branch"]), *model.values]
    names += [*model.more_of_training, *CURVATURE, *RUN_COLUMNS]
    if "bayes_amp" in optimizers:
        names.append("overlap")
    if optimizers & {"amp", "bayes_amp"} or "reason" in results:
        names.append("reason")
    errors = [f"{name}_err" for name in model.observed if name.startswith(TEST)]
    return [*names, *_sparsities(results), *errors]


def assign_branch(
    distances: Mapping[str, float], cutoff: float, model: Description
) -> dict[str, str]:
    """Assign a trained student to a branch, and return the table's entries that name the branch.

    `distances` lists the branches from the most symmetric one on. For each it gives the student's
    cosine with the directions that this branch does not overlap. The student is assigned to the
    first branch whose cosine is at most `cutoff`. If there is none, the result is empty.

    The column that `model.ending` names gets the branch's *mechanism*. That is a coarser name,
    which is the same for all declared branches that overlap the same directions.
    """
    near = [name for name, cosine in distances.items() if cosine is not None and cosine <= cutoff]
    if not near:
        return {}
    return {model.ending: model.mechanism(near[0]), "branch": near[0]}


def full_row(
    cell: Mapping[str, Any], result: Mapping[str, Any], columns: list[str]
) -> dict[str, Any]:
    """Return one cell's row: its settings, and then these `columns` of its `result`.

    A result that is missing or NaN becomes None.
    """
    settings: dict[str, Any] = {}
    for name, value in cell.items():
        axis = AXES[name]
        settings |= axis.columns(axis.spell(value))
    fields = [name for name, _ in cell.get("parameters", ())]
    if not fields:
        settings.pop("parameters", None)
    row = {name: settings[name] for name in settings_among(settings, fields)}
    return row | {name: _python_value(result.get(name)) for name in columns}


def _sparsities(results: Iterable[str]) -> list[str]:
    """Return the names that give a fraction of nonzero weights. Only an L1 penalty has these."""
    return [name for name in results if name.startswith(NONZERO)]


def _python_value(value: Any) -> Any:
    """Convert a NumPy scalar to a Python one, and NaN to None."""
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and math.isnan(value) else value
