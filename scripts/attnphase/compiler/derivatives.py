"""Derivatives of terms, in reverse mode. Where a function has no derivative, they are torch's."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from attnphase.compiler import kinks, special
from attnphase.compiler import terms as t
from attnphase.compiler.terms import Array, Scalar, Term

Slopes = tuple[Scalar, ...]


def _of_maximum(x: Term, g: Scalar, *args: Scalar) -> Slopes:
    """Give the smaller argument no slope, even where g is infinite."""
    return tuple(t.select(slope, g * slope, 0.0) for slope in kinks.slopes(*args[:4]))


def _of_pow(x: Term, g: Scalar, a: Scalar, p: Scalar) -> Slopes:
    is_zero = t.equal(a, 0.0) * t.at_most(0.0, p)
    return (
        t.select(t.equal(p, 0.0), 0.0, g * (p * t.libm_power(a, p - 1))),
        t.select(is_zero, 0.0, g * (x * t.log(a))),
    )


def _of_atan2(x: Term, g: Scalar, a: Scalar, b: Scalar) -> Slopes:
    square = a * a + b * b
    scaled = t.select(t.equal(square, 0.0), 0.0, g * t.reciprocal(square))
    return scaled * b, -scaled * a


def _of_xlogy(x: Term, g: Scalar, a: Scalar, b: Scalar, _: Scalar) -> Slopes:
    is_undefined = t.equal(a, 0.0) * t.at_most(b, 0.0)
    return t.select(is_undefined, 0.0, special.xlogy(g, b)), t.divide(g * a, b)


def _of_cross_entropy(x: Term, g: Scalar, p: Scalar, y: Scalar, _: Scalar) -> Slopes:
    """Torch holds the denominator above 10⁻¹², which it has in single precision."""
    variance = t.larger((1 - p) * p, float(np.float32(1e-12)))
    return t.divide(g * (p - y), variance), g * (special.log1p(-p) - t.log(p))


def _normal_over_its_integral(a: Scalar) -> Scalar:
    x = a * 0.5**0.5
    usual = t.divide(t.exp(-(x * x)), t.erfc(-x))
    return (2 / math.pi) ** 0.5 * t.select(t.less(a, -1.0), t.reciprocal(special.erfcx(-x)), usual)


def _of_erf(a: Scalar) -> Scalar:
    return 2 / math.sqrt(math.pi) * t.exp(-(a * a))


# (the term, the derivative in it, its arguments) → the derivative in each of its first arguments
RULES: dict[str, Callable[..., Slopes]] = {
    "add": lambda x, g, a, b: (g, g),
    "multiply": lambda x, g, a, b: (g * b, g * a),
    "negative": lambda x, g, a: (-g,),
    "reciprocal": lambda x, g, a: (-(g * x) * x,),
    "divide": lambda x, g, a, b: (g * t.reciprocal(b), -(g * x) * t.reciprocal(b)),
    "sqrt": lambda x, g, a: (g * (0.5 / x),),
    "exp": lambda x, g, a: (g * x,),
    "expm1": lambda x, g, a: (g * (x + 1),),
    "log": lambda x, g, a: (g / a,),
    "sin": lambda x, g, a: (g * t.cos(a),),
    "cos": lambda x, g, a: (-g * t.sin(a),),
    "atan": lambda x, g, a: (g / (1 + a * a),),
    "atan2": _of_atan2,
    "erf": lambda x, g, a: (g * _of_erf(a),),
    "erfc": lambda x, g, a: (-g * _of_erf(a),),
    "pow": _of_pow,
    "select": lambda x, g, c, a, b: (0.0, g, g),  # `gradient` masks each of the two
    # Composites, whose last argument is their value.
    "maximum": _of_maximum,
    "power": lambda x, g, a, p, _: (g * (p * special.power(a, p - 1)),),
    "sigmoid": lambda x, g, a, _: (g * (x * (1 - x)),),
    "tanh": lambda x, g, a, _: (g * (1 - x * x),),
    "sinh": lambda x, g, a, _: (g * ((t.exp(a) + t.exp(-a)) / 2),),
    "log1p": lambda x, g, a, _: (g / (1 + a),),
    "softplus": lambda x, g, a, _: (g * special.sigmoid(a),),
    "logaddexp": lambda x, g, a, b, _: (g * special.sigmoid(a - b), g * special.sigmoid(b - a)),
    "log_ndtr": lambda x, g, a, _: (g * _normal_over_its_integral(a),),
    "entr": lambda x, g, a, _: (-g * (1 + t.log(a)),),
    "xlogy": _of_xlogy,
    "cross_entropy": _of_cross_entropy,
}


class Masked(NamedTuple):
    """A slope that is `value` where `mask` holds, and zero elsewhere.

    The mask is applied as late as can be. So a branch that was not taken adds nothing, although
    its own slope may be infinite or NaN there.
    """

    mask: Scalar
    value: Scalar

    @property
    def applied(self) -> Scalar:
        return t.select(self.mask, self.value, 0.0)

    def plus(self, other: "Masked") -> "Masked":
        if self.mask == other.mask:
            return Masked(self.mask, self.value + other.value)
        return Masked(1.0, self.applied + other.applied)


def dependent(value: Scalar, variables: Array) -> dict[Term, None]:
    """Return, in their order, those of the value's terms that change with the variables."""
    found = dict.fromkeys(variables.ravel())
    for x in t.ancestors([value]):
        if x.op in RULES and any(a in found for a in x.args):
            found[x] = None
    return found


def gradient(value: Scalar, variables: Array) -> Array:
    active = dependent(value, variables)
    slopes = {value: Masked(1.0, 1.0)}
    for x in reversed(active):
        if x in slopes and x.op in RULES:
            parts = RULES[x.op](x, slopes[x].value, *x.args)
            for a, mask, part in zip(x.args, _masks(x, slopes[x].mask), parts, strict=False):
                if a in active and part != 0:
                    more = Masked(mask, part)
                    slopes[a] = slopes[a].plus(more) if a in slopes else more
    found = [slopes[x].applied if x in slopes else 0.0 for x in variables.ravel()]
    return np.array(found, object).reshape(variables.shape)


def _masks(x: Term, mask: Scalar) -> list[Scalar]:
    """Say for each argument of x where it has a slope, if x has one where `mask` holds."""
    if x.op != "select":
        return [mask] * len(x.args)
    condition = x.args[0]
    return [0.0, t.select(condition, mask, 0.0), t.select(condition, 0.0, mask)]
