"""From a cell's settings to the objects of the mathematics."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any

from attnphase.inputs import functions, vocabularies
from attnphase.model.task import Task

Settings = Mapping[str, Any]
Results = Iterator[tuple[int, Mapping[str, Any]]]  # each with the index of its cell
_LOADERS: dict[str, Callable[[str], Any]] = {
    "attention": functions.load,
    "teacher_attention": functions.load,
    "vocabulary": vocabularies.load,
}


def loaded(cell: Settings) -> dict[str, Any]:
    """The cell with the object for each name of an attention or a vocabulary, read as it is now."""
    named = {axis: cell[axis] for axis in _LOADERS if isinstance(cell.get(axis), str)}
    return {**cell, **{axis: _LOADERS[axis](text) for axis, text in named.items()}}


def task_of(cell: Settings) -> Task:
    return Task(**loaded({f.name: cell[f.name] for f in fields(Task) if f.name in cell}))


def groups(cells: Sequence[Settings], free: Sequence[str]) -> list[list[int]]:
    """The indices of the cells that differ only along the `free` axes."""
    found: dict[tuple[Any, ...], list[int]] = {}
    for index, cell in enumerate(cells):
        found.setdefault(tuple(v for k, v in cell.items() if k not in free), []).append(index)
    return list(found.values())
