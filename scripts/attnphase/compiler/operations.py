"""Applying the rule of one torch operation to terms, which are the formulas of a tensor's entries.

If the operation has an argument that its rule does not implement, it is refused, with that cause.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from attnphase.compiler.rules import RULES, elementwise
from attnphase.compiler.terms import Array, Term, Untraceable
from attnphase.compiler.trees import mapped, tensors_in

Entries = Callable[[Tensor], Array]  # the terms of a tensor
# Terms are always doubles. They stand in for these types, but not for ones that round or wrap more.
TYPES = (torch.float64, torch.float32, torch.int64, torch.int32, torch.bool)
WRITES = ("_to_copy", "copy", "fill", "zero")  # these put given values into a tensor of some type


def name_of(op: Any) -> str:
    """Return its name in ATen, without the mark of an operation in place."""
    return op.overloadpacket.__name__.removesuffix("_")


def has_rule(op: Any) -> bool:
    name = name_of(op).replace("bitwise_", "logical_")
    return op.namespace == "aten" and (name in RULES or name in WRITES)


def applied(
    op: Any, given: Sequence[Any], named: dict[str, Any], entries: Entries
) -> list[Array | None]:
    """Return the terms of each result, or None for one that only torch's backward pass reads."""
    name, operands = name_of(op), tensors_in(given)
    if name == "_to_copy":
        return [cast(entries(given[0]), given[0].dtype, named.get("dtype") or given[0].dtype)]
    if name in WRITES:
        value = given[1] if len(given) > 1 else 0
        source = value if torch.is_tensor(value) else torch.tensor(value, dtype=torch.float64)
        terms = cast(entries(source), source.dtype, given[0].dtype)
        return [np.broadcast_to(terms, given[0].shape)]
    if name.startswith("bitwise_") and not all(x.dtype == torch.bool for x in operands):
        raise Untraceable(f"{name} has no rule for integers")
    if name in ("index", "index_put"):
        indices = [x for index in given[1] for x in _without_mask(index, entries)]
        given = given[0], indices, *given[2:]
    rule = RULES[name.replace("bitwise_", "logical_")]
    required, optional = mapped(_arguments(op, given, named), entries)
    if dtype := optional.pop("dtype", (None, None))[0]:
        required[0] = cast(required[0], operands[0].dtype, dtype)
    options = {}
    for key, (value, default) in optional.items():
        if key in _parameters(rule):
            options[key] = value
        elif isinstance(value, np.ndarray) or value != default:
            raise Untraceable(f"{name} has no rule for its argument {key}")
    found = rule(*required, **options)
    return found if isinstance(found, list) else [found]


def cast(terms: Array, source: torch.dtype, target: torch.dtype) -> Array:
    """Convert the terms of a tensor from one type to another."""
    if source == target:
        return terms
    if target not in TYPES:
        raise Untraceable(f"it converts to {target}")
    if target == torch.bool:
        return elementwise.truth(terms)
    is_rounded = source.is_floating_point and not target.is_floating_point
    return elementwise.RULES["trunc"](terms) if is_rounded else terms


def _without_mask(index: Tensor | None, entries: Entries) -> Sequence[Tensor | None]:
    """Turn an index that is a constant mask into the indices at which it holds."""
    if index is None or index.dtype not in (torch.bool, torch.uint8):
        return [index]
    if any(type(x) is Term for x in entries(index).flat):
        raise Untraceable("it indexes with a mask that depends on the data. Use torch.where")
    return index.nonzero(as_tuple=True)


def _arguments(
    op: Any, given: Sequence[Any], named: dict[str, Any]
) -> tuple[list[Any], dict[str, tuple[Any, Any]]]:
    """Return the required arguments, and by name each other one with its default."""
    required, optional = [], {}
    for k, argument in enumerate(op._schema.arguments):
        value = given[k] if k < len(given) else named.get(argument.name, argument.default_value)
        if argument.has_default_value() or argument.kwarg_only:
            optional[argument.name] = value, argument.default_value
        else:
            required.append(value)
    return required, optional


@cache
def _parameters(rule: Callable[..., Any]) -> set[str]:
    return set(inspect.signature(rule).parameters)
