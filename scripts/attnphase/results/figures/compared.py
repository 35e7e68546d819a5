"""The tables of each of the models that a figure sets side by side."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from attnphase.model.description import Description
from attnphase.results.figures.curve_panels import Look
from attnphase.results.figures.style import SHAPES, shades, wrapped
from attnphase.results.tables.cells import Tables, axes, fields
from attnphase.results.tables.text import member_names, value_names
from attnphase.study.catalog.axes import axis_named


class Compared(NamedTuple):
    tables: Tables
    look: Look


def looks(labels: Sequence[str]) -> list[Look]:
    """Give each label a colour and a marker."""
    return [
        Look(wrapped(label), colour, SHAPES[k % len(SHAPES)])
        for k, (label, colour) in enumerate(zip(labels, shades(len(labels)), strict=True))
    ]


def each_of(tables: Tables, listed: pd.DataFrame, varied: Sequence[str]) -> list[Compared]:
    """Return one part for each combination of these axes that the table `listed` has."""
    rows = listed.drop_duplicates(list(varied))
    if list(varied) in (["parameters"], ["model"]) or len(varied) > 1:
        wanted = {*varied, *(fields(listed) if "parameters" in varied else ())}
        named = [x for x in axes(listed) if x in wanted]
        labels = list(member_names(rows, [x for x in named if x != "parameters"], tables.model, ""))
        if "parameters" in named:
            labels = _with_unshared_fields(labels, rows, tables.model)
        labels = [label or "the plain model" for label in labels]
    else:
        (axis,) = varied
        rows = rows.sort_values(axis, key=lambda values: values.map(_order))
        labels = value_names(listed, axis, rows[axis], tables.model)
    points = rows[list(varied)].to_dict("records")
    return [Compared(tables.like(x), look) for x, look in zip(points, looks(labels), strict=True)]


def _with_unshared_fields(labels: list[str], rows: pd.DataFrame, model: Description) -> list[str]:
    """Tell rows of one label apart by the fields that only some classes have."""
    values, named = [json.loads(text) for text in rows.parameters], []
    for label, mine in zip(labels, values, strict=True):
        namesakes = [x for other, x in zip(labels, values, strict=True) if other == label]
        differing = [k for k in mine if any(x.get(k) != mine[k] for x in namesakes)]
        phrases = [axis_named(name, model).said(mine[name]) for name in differing]
        named.append(", ".join(filter(None, [label, *phrases])))
    return named


def _order(value: Any) -> Any:
    """A matrix goes by its size first."""
    return (value.count("["), value) if isinstance(value, str) else value
