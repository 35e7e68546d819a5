"""The probe of a user's model, attention or mixing in the case that a cell has."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from attnphase.model.base import Model, at_dim
from attnphase.study.inputs import functions, models, probes
from attnphase.study.inputs.reading import Reading

AXES = ("model", "attention", "teacher_attention", "mixing")


def name(axis: str, reading: Reading, cell: Mapping[str, Any]) -> str:
    """The settings that the code on this axis can see."""
    parameters = {} if axis == "mixing" else dict(cell["parameters"])
    if axis != "model":
        return repr((axis, sorted(parameters.items()), _tokens(cell)))
    return repr((axis, sorted(parameters.items()), _model(reading, cell)._dim or None))


def probe(axis: str, reading: Reading, cell: Mapping[str, Any]) -> probes.Probe:
    found = reading.value()
    data = reading.code.data if reading.code else set()
    if axis == "mixing":
        return probes.taken(lambda: [found(_tokens(cell))], False, data)
    from attnphase.model import behaviour

    parameters = dict(cell["parameters"])
    if axis == "model":
        return probes.taken(lambda: behaviour.of_model(_model(reading, cell)), True, data)
    form = functions.bound(found, axis, parameters)
    is_trained = axis == "attention"
    return probes.taken(partial(behaviour.of_form, form, _tokens(cell), is_trained), True, data)


def _model(reading: Reading, cell: Mapping[str, Any]) -> Model:
    return at_dim(models.build(reading.value(), dict(cell["parameters"])), cell.get("dim", 0))


def _tokens(cell: Mapping[str, Any]) -> int:
    return int(cell["tokens"] or (len(A) if isinstance(A := cell["mixing"], tuple) else 2))
