"""The tables of each of the models that a figure sets side by side."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from attnphase.results.figures.style import SHAPES, shades, wrapped
from attnphase.results.tables.cells import Tables, axes, fields
from attnphase.results.tables.text import member_names, value_names


class Compared(NamedTuple):
    tables: Tables
    label: str
    colour: Any
    shape: str


def each_of(tables: Tables, listed: pd.DataFrame, varied: Sequence[str]) -> list[Compared]:
    """One for each combination of these axes that the table `listed` has."""
    rows = listed.drop_duplicates(list(varied))
    if list(varied) in (["parameters"], ["model"]) or len(varied) > 1:
        own = {*varied, *(fields(listed) if "parameters" in varied else ())}
        labels = list(member_names(rows, [x for x in axes(listed) if x in own], tables.model))
    else:
        (axis,) = varied
        rows = rows.sort_values(axis, key=lambda values: values.map(_order))
        labels = value_names(listed, axis, rows[axis], tables.model)
    points = rows[list(varied)].to_dict("records")
    return [
        Compared(tables.like(point), wrapped(label), colour, SHAPES[k % len(SHAPES)])
        for k, (point, label, colour) in enumerate(
            zip(points, labels, shades(len(points)), strict=True)
        )
    ]


def _order(value: Any) -> Any:
    """A matrix goes by its size first."""
    return (value.count("["), value) if isinstance(value, str) else value
