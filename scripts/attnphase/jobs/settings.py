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


def task_of(cell: Settings) -> Task:
    given = {f.name: cell[f.name] for f in fields(Task) if f.name in cell}
    return Task(**given | {k: load(given[k]) for k, load in _LOADERS.items() if k in given})


def groups(cells: Sequence[Settings], free: Sequence[str]) -> list[list[int]]:
    """The indices of the cells that differ only along the `free` axes."""
    found: dict[tuple[Any, ...], list[int]] = {}
    for index, cell in enumerate(cells):
        found.setdefault(tuple(v for k, v in cell.items() if k not in free), []).append(index)
    return list(found.values())
