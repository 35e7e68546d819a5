"""Keeping what is remembered of a notebook's class, such as its diagram, from call to call.

The class may call a helper that has since been written anew. So all is forgotten unless each of its
models computes exactly what it did in the call before.
"""

from collections.abc import Sequence
from contextlib import suppress

from attnphase.model.base import Model
from attnphase.model.behaviour import of_model
from attnphase.model.memory import forget, remembered
from attnphase.study.inputs import probes


def forget_unless_unchanged(models: Sequence[Model]) -> None:
    with suppress(Exception):  # the model's check, which comes next, names the cause
        if all(model in _probes() and _probes()[model] == _probe(model) for model in models):
            return
    forget()


def note(models: Sequence[Model]) -> None:
    """Record what these models, which have passed their check, compute now."""
    _probes().update({model: _probe(model) for model in models if model not in _probes()})


@remembered(1)
def _probes() -> dict[Model, probes.Probe]:
    """Return the record, which is forgotten along with all that it vouches for."""
    return {}


def _probe(model: Model) -> probes.Probe:
    return probes.taken(lambda: of_model(model), True, set())
