"""Derivatives of terms, in reverse mode."""

import math
from collections.abc import Callable

import numpy as np

from attnphase.compiler import terms as t
from attnphase.compiler.terms import Array, Scalar, Term

# (the term, the derivative in it, its arguments) → the derivative in each argument
RULES: dict[str, Callable[..., tuple[Scalar, ...]]] = {
    "add": lambda x, g, a, b: (g, g),
    "multiply": lambda x, g, a, b: (g * b, g * a),
    "negative": lambda x, g, a: (-g,),
    "reciprocal": lambda x, g, a: (-(g * x) * x,),
    "sqrt": lambda x, g, a: (g * (0.5 / x),),
    "exp": lambda x, g, a: (g * x,),
    "log": lambda x, g, a: (g / a,),
    "sin": lambda x, g, a: (g * t.cos(a),),
    "cos": lambda x, g, a: (-g * t.sin(a),),
    "atan": lambda x, g, a: (g / (1 + a * a),),
    "erf": lambda x, g, a: (g * (2 / math.sqrt(math.pi) * t.exp(-(a * a))),),
    "select": lambda x, g, c, a, b: (0.0, t.select(c, g, 0.0), t.select(c, 0.0, g)),
    "sigmoid": lambda x, g, a, _: (g * (x * (1 - x)), 0.0),
    "tanh": lambda x, g, a, _: (g * (1 - x * x), 0.0),
    "log1p": lambda x, g, a, _: (g / (1 + a), 0.0),
    "softplus": lambda x, g, a, _: (g * t.sigmoid(a), 0.0),
}


def dependent(value: Scalar, variables: Array) -> dict[Term, None]:
    """In their order, those of its terms that change with the variables."""
    found = dict.fromkeys(variables.ravel())
    for x in t.ancestors([value]):
        if x.op in RULES and any(a in found for a in x.args):
            found[x] = None
    return found


def gradient(value: Scalar, variables: Array) -> Array:
    active = dependent(value, variables)
    slopes: dict[Scalar, Scalar] = {value: 1.0}
    for x in reversed(active):
        if x in slopes and x.op in RULES:
            for a, slope in zip(x.args, RULES[x.op](x, slopes[x], *x.args), strict=True):
                if a in active:
                    slopes[a] = t.add(slopes.get(a, 0.0), slope)
    found = [slopes.get(x, 0.0) for x in variables.ravel()]
    return np.array(found, object).reshape(variables.shape)
