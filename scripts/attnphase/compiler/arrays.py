"""NumPy's names for arrays of terms, so that code which takes a module `xp` can run on them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import arange as arange

from attnphase.compiler import terms as t
from attnphase.compiler.terms import Array


def each(function: Callable[..., t.Scalar]) -> Callable[..., Array]:
    """On the entries of arrays, which are broadcast."""

    def apply(*arrays: Any) -> Array:
        own = (np.asarray(x, object) for x in arrays)
        with np.errstate(all="ignore"):
            return np.asarray(np.frompyfunc(function, len(arrays), 1)(*own), object)

    return apply


exp, log, where = each(t.exp), each(t.log), each(t.select)


def amax(x: Array, axis: int) -> Array:
    """With no derivative, as suits the shift of a softmax."""
    return each(t.constant)(np.frompyfunc(t.larger, 2, 1).reduce(x, axis))
