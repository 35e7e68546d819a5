"""Scalar expressions. Equal terms are one object, and what is constant is worked out at once."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Scalar = Any  # a `Term` or a float. True is 1, and false 0.
TINY = 1e-100  # keeps the rounding of a kink finite where its width is zero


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
exp, log = operation("exp", np.exp), operation("log", np.log)
sin, cos = operation("sin", np.sin), operation("cos", np.cos)
atan, erf = operation("atan", np.arctan), operation("erf", math.erf)
less, equal = operation("less", np.less), operation("equal", np.equal)
constant = operation("constant", float)  # the same value, with no derivative


def select(condition: Scalar, then: Scalar, otherwise: Scalar) -> Scalar:
    if type(condition) is not Term:
        return then if condition else otherwise
    then, otherwise = (x if type(x) is Term else float(x) for x in (then, otherwise))
    return then if then == otherwise else condition.graph.term("select", condition, then, otherwise)


def larger(a: Scalar, b: Scalar) -> Scalar:
    """With a sharp kink."""
    if -math.inf in (a, b):
        return b if a == -math.inf else a
    return select(less(a, b), b, a)


def maximum(a: Scalar, b: Scalar) -> Scalar:
    """(a + b + √((a − b)² + w²))/2, with a width w that is set as it runs."""
    if type(gap := a - b) is not Term:
        return larger(a, b)
    if gap not in gap.graph.kinks:
        gap.graph.kinks[gap] = Kink(gap, gap.graph.variables())
    w, below = gap.graph.kinks[gap].width.terms.item(), less(gap, 0.0)
    bump = 0.5 * w * w / (sqrt(gap * gap + (w * w + TINY)) + select(below, -gap, gap))
    return select(below, b, a) + bump


def _composite(op: str, formula: Callable[[Scalar], Scalar]) -> Callable[[Scalar], Scalar]:
    """Computed by the formula, and differentiated by its own rule, which cannot overflow."""
    return lambda a: a.graph.term(op, a, formula(a)) if type(a) is Term else formula(a)


def _log1p(a: Scalar) -> Scalar:
    """The second term puts back what 1 + a has rounded off."""
    return log(rounded := 1 + a) + select(less(a * a, 0.01), (a - (rounded - 1)) / rounded, 0.0)


sigmoid = _composite("sigmoid", lambda a: reciprocal(1 + exp(-a)))
tanh = _composite("tanh", lambda a: 1 - 2 * reciprocal(1 + exp(2 * a)))
log1p = _composite("log1p", _log1p)
softplus = _composite("softplus", lambda a: larger(a, 0.0) + log1p(exp(-larger(a, -a))))
COMPOSITES = ("sigmoid", "tanh", "log1p", "softplus")


def power(a: Scalar, p: Scalar) -> Scalar:
    if type(p) is Term or not float(2 * p).is_integer():
        return exp(p * log(a))
    if p < 0:
        return reciprocal(power(a, -p))
    if p < 2:
        return (a if p >= 1 else 1.0) * (sqrt(a) if p % 1 else 1.0)
    half = power(a, p // 2)
    return half * half * power(a, p % 2)


def ancestors(outputs: Iterable[Scalar]) -> list[Term]:
    """All terms that these are made of, each after its arguments."""
    seen, waiting = set(), [x for x in outputs if type(x) is Term]
    while waiting:
        if (x := waiting.pop()) not in seen:
            seen.add(x)
            waiting += [a for a in x.args if type(a) is Term]
    return sorted(seen, key=lambda x: x.order)
