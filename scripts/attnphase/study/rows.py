"""Which columns a row of a table has, and in which order. It needs no pandas."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from attnphase.model.description import NONZERO, Description
from attnphase.model.observables import TEST
from attnphase.study.catalog.axes import AXES, axis_named
from attnphase.study.catalog.columns import CURVATURE, DIAGNOSTICS, OF_EVERY_RUN

# These come first, and other settings follow in the order of their axes.
_FIRST = [
    *("alpha", "omega", "sigma", "ridge", "dim", "seed", "init", "branch", "optimizer", "time"),
    *("tokens", "mixing", "student_rank", "teacher_rank", "method"),
]
OF_BASELINE = ["status", "test_error", "test_error_theory"]


def columns_of(axes: Iterable[str]) -> list[str]:
    names = list(dict.fromkeys(name for axis in axes for name in axis_named(axis).column_names()))
    return [n for n in _FIRST if n in names] + [n for n in names if n not in _FIRST]


SETTINGS = columns_of(AXES)


def settings_among(
    columns: Collection[str], fields: Sequence[str], but: Iterable[str] = ()
) -> list[str]:
    """List the columns that are settings or the model's `fields`, less those of the axes `but`."""
    but = [*but, "branch"] if "init" in columns else [*but]  # a run's branch is where it has ended
    left_out = [x for x in columns_of(x for x in but if x not in fields) if x not in fields]
    if pooled := [name for name in fields if name in but or "parameters" in but]:
        left_out += [*pooled, "parameters"]
    names = (x for name in SETTINGS for x in ([*fields, name] if name == "parameters" else [name]))
    return [name for name in dict.fromkeys(names) if name in columns and name not in left_out]


def of_theory(model: Description, results: Iterable[str]) -> list[str]:
    """List the columns of theory.csv after its settings. `results` are those that cells have."""
    errors = [f"{name}_err" for name in model.values]
    numbers = [*model.values, *errors, *DIAGNOSTICS, *model.more_of_theory, *_sparsities(results)]
    return ["status", "is_global", *numbers, "stable", "is_tie", "past_replica_symmetry", "reason"]


def of_training(model: Description, results: Iterable[str], optimizers: set[str]) -> list[str]:
    """List the columns of training.csv after its settings. `results` are those that cells have."""
    names = ["status", *dict.fromkeys([model.ending, "branch"]), *model.values]
    names += [*model.more_of_training, *CURVATURE, *OF_EVERY_RUN]
    if "bayes_amp" in optimizers:
        names.append("overlap")
    if optimizers & {"amp", "bayes_amp"}:
        names.append("reason")
    errors = [f"{name}_err" for name in model.observed if name.startswith(TEST)]
    return [*names, *_sparsities(results), *errors]


def ending(distances: Mapping[str, float], cutoff: float, model: Description) -> dict[str, str]:
    """Name the most symmetric branch from which a run's cosine is at most the cutoff."""
    near = [name for name, cosine in distances.items() if cosine is not None and cosine <= cutoff]
    return {model.ending: model.mechanism(near[0]), "branch": near[0]} if near else {}


def whole(cell: Mapping[str, Any], result: Mapping[str, Any], columns: list[str]) -> dict[str, Any]:
    """Return one cell's row: its settings, and then these columns, with None for an empty one."""
    given = {
        k: x for a, value in cell.items() for k, x in AXES[a].columns(AXES[a].spell(value)).items()
    }
    if not (fields := [name for name, _ in cell.get("parameters", ())]):
        given.pop("parameters", None)
    row = {name: given[name] for name in settings_among(given, fields)}
    return row | {name: _plain(result.get(name)) for name in columns}


def _sparsities(results: Iterable[str]) -> list[str]:
    """List the columns that only an L1 penalty gives."""
    return [name for name in results if name.startswith(NONZERO)]


def _plain(value: Any) -> Any:
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and math.isnan(value) else value
