"""Scalar expressions. Equal terms are one object, and what is constant is worked out at once."""

import math
from collections.abc import Callable, Container, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Scalar = Any  # a `Term` or a float. True is 1, and false 0.
TINY = 1e-100  # keeps a quotient finite where its denominator would be zero
COMPARISONS = ("less", "at_most", "equal")


class Untraceable(Exception):
    """Some code does what terms cannot express."""


class Term:
    """An operation on scalars. `order` is greater than that of each of its arguments."""

    __slots__ = ("args", "graph", "op", "order")

    def __init__(self, graph: "Graph", op: str, args: tuple[Any, ...]) -> None:
        self.graph, self.op, self.args, self.order = graph, op, args, len(graph.terms)

    def __add__(self, other: Any) -> Scalar:
        return NotImplemented if isinstance(other, np.ndarray) else add(self, other)

    def __mul__(self, other: Any) -> Scalar:
        return NotImplemented if isinstance(other, np.ndarray) else multiply(self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Scalar:
        return self.args[0] if self.op == "negative" else self.graph.term("negative", self)

    def __sub__(self, other: Any) -> Scalar:
        return self + -other

    def __rsub__(self, other: Any) -> Scalar:
        return -self + other

    def __truediv__(self, other: Any) -> Scalar:
        return NotImplemented if isinstance(other, np.ndarray) else self * reciprocal(other)

    def __rtruediv__(self, other: Any) -> Scalar:
        return reciprocal(self) * other


class Variables(NamedTuple):
    """Terms that are read from consecutive rows of a routine's memory."""

    first: int
    terms: Array


class Kink(NamedTuple):
    argument: Term  # it is zero on the kink
    width: Variables


class Graph:
    def __init__(self) -> None:
        self.terms: dict[tuple[Any, ...], Term] = {}
        self.rows = 0
        self.kinks: dict[Term, Kink] = {}
        self.sharp: dict[Term, Scalar] = {}  # each term as it is when no kink is rounded

    def term(self, op: str, *args: Any) -> Term:
        if (found := self.terms.get(key := (op, *args))) is None:
            found = self.terms[key] = Term(self, op, args)
        return found

    def variables(self, *shape: int) -> Variables:
        first, self.rows = self.rows, self.rows + math.prod(shape)
        terms = [self.term("variable", row) for row in range(first, self.rows)]
        return Variables(first, np.array(terms, object).reshape(shape))


def add(a: Scalar, b: Scalar) -> Scalar:
    a, b = _ordered(a, b)
    if type(b) is Term:
        return a.graph.term("add", a, b)
    if type(a) is not Term or math.isinf(b):  # so a mask of −∞ leaves no term behind
        return b if type(a) is Term else a + b
    return a if b == 0 else a.graph.term("add", a, float(b))


def multiply(a: Scalar, b: Scalar) -> Scalar:
    a, b = _ordered(a, b)
    if type(b) is Term:
        return a.graph.term("multiply", a, b)
    if type(a) is not Term:
        return a * b
    if b in (0, 1, -1):
        return 0.0 if b == 0 else a if b == 1 else -a
    return a.graph.term("multiply", a, float(b))


def _ordered(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    is_first = type(b) is not Term or (type(a) is Term and a.order < b.order)
    return (a, b) if is_first else (b, a)


def operation(op: str, on_numbers: Callable[..., Any]) -> Callable[..., Scalar]:
    def apply(*args: Scalar) -> Scalar:
        for x in args:
            if type(x) is Term:
                return x.graph.term(op, *(a if type(a) is Term else float(a) for a in args))
        with np.errstate(all="ignore"):
            return float(on_numbers(*map(float, args)))

    return apply


reciprocal, sqrt = operation("reciprocal", np.reciprocal), operation("sqrt", np.sqrt)
divide, libm_power = operation("divide", np.divide), operation("pow", np.power)
exp, expm1 = operation("exp", np.exp), operation("expm1", np.expm1)
log = operation("log", np.log)
sin, cos = operation("sin", np.sin), operation("cos", np.cos)
atan, atan2 = operation("atan", np.arctan), operation("atan2", np.arctan2)
erf, erfc = operation("erf", math.erf), operation("erfc", math.erfc)
floor, rint = operation("floor", np.floor), operation("rint", np.rint)
trunc = operation("trunc", np.trunc)
less, at_most = operation("less", np.less), operation("at_most", np.less_equal)
equal = operation("equal", np.equal)
constant = operation("constant", float)  # the same value, with no derivative


def select(condition: Scalar, then: Scalar, otherwise: Scalar) -> Scalar:
    if type(condition) is not Term:
        return then if condition else otherwise
    then, otherwise = (x if type(x) is Term else float(x) for x in (then, otherwise))
    if then == otherwise:
        return then
    if (then, otherwise) == (1, 0) and condition.op in COMPARISONS:
        return condition
    return condition.graph.term("select", condition, then, otherwise)


def larger(a: Scalar, b: Scalar) -> Scalar:
    """Return the larger of the two, with a kink that is never rounded. A NaN in `a` is kept."""
    if -math.inf in (a, b):
        return b if a == -math.inf else a
    return select(less(a, b), b, a)


def magnitude(a: Scalar) -> Scalar:
    """Return |a|, with a kink that is never rounded."""
    return larger(a, -a)


def composite(op: str, value: Scalar, *args: Scalar) -> Scalar:
    """Return a term that has this `value`, but the derivatives of `op` in `args`.

    The derivative of the formula for the value could overflow, or be 0 × ∞.
    """
    if type(value) is not Term:
        return value
    operands = (x if type(x) is Term else float(x) for x in args)
    return value.graph.term(op, *operands, value)


def ancestors(outputs: Iterable[Scalar], known: Container[Term] = ()) -> list[Term]:
    """List the terms that these are made of, each after its arguments, down to any `known`."""
    seen, waiting = set(), [x for x in outputs if type(x) is Term]
    while waiting:
        if (x := waiting.pop()) not in seen and x not in known:
            seen.add(x)
            waiting += [a for a in x.args if type(a) is Term]
    return sorted(seen, key=lambda x: x.order)
