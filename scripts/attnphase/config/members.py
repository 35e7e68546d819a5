"""The key `members`: a study of some models, in place of every combination of their settings."""

from collections.abc import Callable, Mapping
from typing import Any

from attnphase.catalog.axes import AXES
from attnphase.catalog.kinds import TASK
from attnphase.catalog.values import Parser
from attnphase.family import mixing

MEMBER_AXES = (
    *(axis for axis in TASK if axis not in ("model", "parameters")),
    *("token_law", "sampling", "samples", "epochs", "unfreeze_epochs"),
    *("teacher_width", "student_width"),
)
Member = dict[str, tuple[Any, ...]]


def parser(canonical: Callable[[Any], dict[str, Any]]) -> Parser:
    def parse(value: Any) -> tuple[Member, ...]:
        listed = value or []
        if not isinstance(listed, list) or not all(isinstance(x, Mapping) for x in listed):
            raise ValueError("write a list of settings, such as [{}, {heads: 2}, {causal: true}]")
        return tuple(_member(canonical(entry.items())) for entry in listed)

    return Parser(parse, "a list of mappings", dict)


def _member(given: Mapping[str, Any]) -> Member:
    member = {}
    for axis, value in given.items():
        if axis not in MEMBER_AXES:
            raise ValueError(f"a member cannot set {axis}; it may set {', '.join(MEMBER_AXES)}")
        try:
            member[axis] = AXES[axis].parser.parse(value)
        except ValueError as error:
            raise ValueError(f"{axis} = {value!r}: {error}") from None
    return member


def spread(values: dict[str, Any]) -> dict[str, Any]:
    """Give each member the study's value of what the others set, and each axis all their values."""
    axes = [axis for axis in MEMBER_AXES if any(axis in member for member in values["members"])]
    members = tuple({a: member.get(a, values[a]) for a in axes} for member in values["members"])
    unions = {a: AXES[a].parser.parse([x for member in members for x in member[a]]) for a in axes}
    return values | unions | {"members": members}


def with_lengths(values: dict[str, Any]) -> dict[str, Any]:
    """Where `tokens` is given, the paper's matrix becomes its form, and `auto` a length."""
    if not any(L for own in (values, *values["members"]) for L in own.get("tokens", ())):
        return values

    def stretched(own: Mapping[str, Any]) -> dict[str, Any]:
        found, listed = dict(own), own.get("mixing", values["mixing"])
        if "mixing" in own:
            forms = [mixing.PAPERS if AXES["mixing"].default == A else A for A in listed]
            found["mixing"] = AXES["mixing"].parser.parse(forms)
        if "tokens" in own:
            sizes = {2 if isinstance(A, str) else len(A) for A in listed}
            found["tokens"] = tuple(sorted({L or size for L in own["tokens"] for size in sizes}))
        return found

    return stretched(values) | {"members": tuple(map(stretched, values["members"]))}
