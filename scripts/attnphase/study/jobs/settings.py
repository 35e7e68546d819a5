"""From a cell's settings to the objects of the mathematics."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields
from functools import partial
from typing import Any

from attnphase import progress
from attnphase.model.base import Model, Task, at_dim
from attnphase.model.memory import redone_on_mismatch
from attnphase.models.attention import mixing
from attnphase.models.attention.model import RIDGE, Family
from attnphase.study.inputs import functions, models, vocabularies

Settings = Mapping[str, Any]
Row = Mapping[str, Any]
Results = Iterator[tuple[int, Row]]  # each with the index of its cell
_LOADERS: dict[str, Callable[[str], Any]] = {
    "model": lambda text: models.read(text).value(),
    "mixing": lambda text: (
        partial(mixing.named, text)
        if mixing.FORM.fullmatch(text)
        else functions.read_mixing(text).value()
    ),
    "attention": functions.load,
    "teacher_attention": functions.load,
    "vocabulary": vocabularies.load,
}


def loaded(cell: Settings) -> dict[str, Any]:
    """The cell with the object for each name of a model, function or table, read as it is now."""
    named = {axis: cell[axis] for axis in _LOADERS if isinstance(cell.get(axis), str)}
    return {**cell, **{axis: _LOADERS[axis](text) for axis, text in named.items()}}


def model_of(cell: Settings) -> Model:
    """From its class and its `parameters`, or else from the family's keys."""
    if "model" in (cell := loaded(cell)):
        return at_dim(models.build(cell["model"], dict(cell["parameters"])), cell.get("dim", 0))
    own = {field.name: cell[field.name] for field in fields(Family) if field.name in cell}
    if callable(own["mixing"]):
        own["mixing"] = own["mixing"](cell["tokens"] or 2)
    for axis in own.keys() & functions.PREFIXES.keys():
        own[axis] = functions.bound(own[axis], axis, dict(cell["parameters"]))
    return Family(**own)


def shifted(cell: Settings, changes: Mapping[str, Any]) -> Model:
    """Its model, with these fields changed."""
    if "model" not in cell:
        return model_of({**cell, **changes})
    return model_of({**cell, "parameters": (dict(cell["parameters"]) | dict(changes)).items()})


def task_of(cell: Settings) -> Task:
    l1, norm = cell.get("l1_penalty", 0.0), cell.get("weight_norm", 0.0)
    return Task(model_of(cell), 0.0 if norm else cell.get("ridge", RIDGE), l1, norm)


def groups(cells: Sequence[Settings], free: Sequence[str]) -> list[list[int]]:
    """The indices of the cells that differ only along the `free` axes."""
    found: dict[tuple[Any, ...], list[int]] = {}
    for index, cell in enumerate(cells):
        found.setdefault(tuple(v for k, v in cell.items() if k not in free), []).append(index)
    return list(found.values())


def each(compute: Callable[[Settings], Row]) -> Callable[[Sequence[Settings]], Results]:
    """For a kind whose cells are computed one by one."""
    checked = redone_on_mismatch(compute)
    return lambda cells: ((k, checked(cell)) for k, cell in enumerate(progress.over(cells)))
