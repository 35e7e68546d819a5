"""A user's attention, with its keyword arguments; and a user's mixing."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from inspect import signature
from typing import Any

from attnphase.errors import InputError
from attnphase.models.attention import mixing
from attnphase.models.attention.forms import SOFTMAX, Form, UserFunction
from attnphase.study.inputs import definitions
from attnphase.study.inputs.reading import Reading

BUILT_IN = "softmax"
PREFIXES = {"attention": "", "teacher_attention": "teacher_"}  # of their `parameters`


def read(text: str) -> Reading:
    return definitions.read(text, "the attention function", UserFunction)


def load(text: str) -> Form:
    return SOFTMAX if text == BUILT_IN else read(text).value()


def keywords(form: Form, axis: str) -> dict[str, Any]:
    """The `parameters` that it takes, by their names in a config."""
    if not isinstance(form, UserFunction):
        return {}
    function = definitions.target(form.function)
    try:
        _, *arguments = signature(function).parameters.values()
    except ValueError:  # written in C
        return {}
    named = [x for x in arguments if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)]
    return {PREFIXES[axis] + argument.name: argument for argument in named}


def bound(form: Form, axis: str, parameters: Mapping[str, Any]) -> Form:
    if not (parameters and isinstance(form, UserFunction)):
        return form
    own = {
        x.name: parameters[name] for name, x in keywords(form, axis).items() if name in parameters
    }
    return replace(form, options=tuple(own.items()))


def read_mixing(text: str) -> Reading:
    return definitions.read(text, "the mixing", _mixing)


def _mixing(function: Callable[[int], Any], shown: str) -> Callable[[int], mixing.Matrix]:
    def matrix(L: int) -> mixing.Matrix:
        try:
            given = function(L)
            A = mixing.checked(given.tolist() if hasattr(given, "tolist") else given)
        except Exception as error:
            cause = error if type(error) is ValueError else f"{type(error).__name__}: {error}"
            raise InputError(f"the mixing {shown}, at L = {L}: {cause}.") from error
        if len(A) != L:
            raise InputError(f"the mixing {shown} returned {len(A)} rows for L = {L}.")
        return A

    return matrix
