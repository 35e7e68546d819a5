"""Torch's operations on arrays of terms, by their names in ATen."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from attnphase.compiler import arrays as xp
from attnphase.compiler import linear
from attnphase.compiler import terms as t
from attnphase.compiler.arrays import each
from attnphase.compiler.terms import Array

Axes = Sequence[int] | int | None
LARGEST_TABLE = 256  # entries, among which a label may choose


def _reduction(combine: Callable[[t.Scalar, t.Scalar], t.Scalar]) -> Callable[..., Array]:
    def rule(x: Array, dim: Axes = None, keepdim: bool = False, dtype: Any = None) -> Array:
        axes = np.ravel(range(x.ndim) if dim is None or dim == [] else dim)
        for axis in axes:
            x = np.frompyfunc(combine, 2, 1).reduce(x, axis, keepdims=True)
        return x  # it has the entries of the result in their order, which is all that counts

    return rule


_sum = _reduction(t.add)


def _mean(x: Array, *axes: Any, **options: Any) -> Array:
    return (total := _sum(x, *axes, **options)) * (total.size / x.size)


def _shifted(x: Array, dim: int) -> Array:
    return x - np.expand_dims(xp.amax(x, dim), dim)


def _softmax(x: Array, dim: int, *_: Any) -> Array:
    return (weights := xp.exp(_shifted(x, dim))) / _sum(weights, dim)


def _log_softmax(x: Array, dim: int, *_: Any) -> Array:
    return (own := _shifted(x, dim)) - xp.log(_sum(xp.exp(own), dim))


def _logsumexp(x: Array, dim: Sequence[int], keepdim: bool = False) -> Array:
    top = each(t.constant)(_reduction(t.larger)(x, dim))
    return top + xp.log(_sum(xp.exp(x - top), dim))


def _minimum(a: t.Scalar, b: t.Scalar) -> t.Scalar:
    return -t.maximum(-a, -b)


def _clamp(x: Array, min: Any = None, max: Any = None) -> Array:
    x = x if min is None else each(t.maximum)(x, min)
    return x if max is None else each(_minimum)(x, max)


def _chosen(index: t.Scalar, entries: Array) -> t.Scalar:
    """The entry that a label names."""
    if type(index) is not t.Term:
        return entries[int(index)]
    if len(entries) > LARGEST_TABLE:
        raise NotImplementedError(f"a choice among more than {LARGEST_TABLE} entries")
    return sum(t.select(t.equal(index, k), x, 0.0) for k, x in enumerate(entries))


def _gather(x: Array, dim: int, index: Array, sparse_grad: bool = False) -> Array:
    rows, found = np.moveaxis(x, dim, -1), np.empty(index.shape, object)
    for place in np.ndindex(index.shape):
        found[place] = _chosen(index[place], rows[tuple(np.delete(place, dim))])
    return found


def _index(x: Array, indices: list[Array | None]) -> Array:
    """With one index of labels. Torch says which entries each of its values would take."""
    (k,) = [k for k, i in enumerate(indices) if i is not None and type(i.flat[0]) is t.Term]
    plain: list[Any] = [slice(None) if i is None else i for i in indices]
    plain = [i if j == k or isinstance(i, slice) else i.astype(int) for j, i in enumerate(plain)]
    labels, options = plain[k], []
    for value in range(x.shape[k]):
        plain[k] = np.full(labels.shape, value)
        options.append(x[tuple(plain)])
    plain[k] = np.arange(labels.size).reshape(labels.shape)
    shape = [1] * x.ndim
    shape[k] = labels.size
    spread = np.broadcast_to(labels.reshape(shape), (*x.shape[:k], labels.size, *x.shape[k + 1 :]))
    return each(lambda i, *own: _chosen(i, np.array(own)))(spread[tuple(plain)], *options)


def _variance(
    x: Array, dim: Axes = None, correction: int | None = 1, keepdim: bool = False
) -> Array:
    gaps = x - _mean(x, dim)
    total = _sum(gaps * gaps, dim)
    return total / (x.size // total.size - (1 if correction is None else correction))


def _nll_loss(x: Array, y: Array, weight: Any, reduction: int, ignored: int) -> list[Array]:
    if reduction:
        raise NotImplementedError("a mean over the sentences")
    return [-_gather(x * (1 if weight is None else weight), 1, y[:, None]), np.zeros((), object)]


def _cross_entropy_with_logits(
    x: Array, y: Array, weight: Any = None, pos_weight: Any = None, reduction: int = 1
) -> Array:
    up, down = each(t.softplus)(x), each(t.softplus)(-x)
    losses = (1 - y) * up + y * (1 if pos_weight is None else pos_weight) * down
    return _reduced(losses * (1 if weight is None else weight), reduction)


def _huber(x: Array, y: Array, reduction: int = 1, delta: float = 1.0) -> Array:
    size = each(lambda a: t.larger(a, -a))(x - y)
    inside = each(t.less)(size, delta)
    return _reduced(xp.where(inside, size * size / 2, delta * (size - delta / 2)), reduction)


def _reduced(x: Array, reduction: int) -> Array:
    return [x, _mean(x), _sum(x)][reduction] if reduction else x


def _norm(x: Array, ord: float = 2, *axes: Any, **options: Any) -> Array:
    if ord not in (1, 2):
        raise NotImplementedError(f"a norm of order {ord}")
    if ord == 1:
        return _sum(RULES["abs"](x), *axes, **options)
    # Torch gives a norm no gradient at zero.
    return each(lambda a: t.sqrt(a + t.TINY))(_sum(x * x, *axes, **options))


def _divide(a: Array, b: Array, rounding_mode: str | None = None) -> Array:
    if rounding_mode:
        raise NotImplementedError("a division that rounds")
    return a * each(t.reciprocal)(b)


def _extreme(combine: Callable[[t.Scalar, t.Scalar], t.Scalar]) -> Callable[..., list[Array]]:
    """The values along an axis, with their indices."""

    def rule(x: Array, dim: int, keepdim: bool = False) -> list[Array]:
        sign = 1 if combine is t.maximum else -1
        hits = each(t.equal)(sign * x, _reduction(t.larger)(sign * x, dim))
        index = np.zeros((), object)
        for k in reversed(range(x.shape[dim])):
            index = xp.where(hits.take([k], dim), k, index)
        return [_reduction(combine)(x, dim), index]

    return rule


def _solve(A: Array, B: Array, left: bool = True, check_errors: bool = False) -> list[Array]:
    """Torch also returns its factors, which only its own backward pass reads."""
    if not left:
        raise NotImplementedError("left=False")
    return [linear.solve(A, B), *[np.zeros((), object)] * 3]


def _slogdet(A: Array) -> list[Array]:
    sign = RULES["sign"](value := linear.determinant(A))
    return [sign, xp.log(sign * value), *[np.zeros((), object)] * 2]


def _truth(a: t.Scalar) -> t.Scalar:
    return t.select(a, 1.0, 0.0)


RULES: dict[str, Callable[..., Any]] = {
    "add": lambda a, b, alpha=1: a + alpha * b,
    "sub": lambda a, b, alpha=1: a - alpha * b,
    "rsub": lambda a, b, alpha=1: b - alpha * a,
    "mul": lambda a, b: a * b,
    "div": _divide,
    "neg": lambda a: -a,
    **dict.fromkeys(["mm", "bmm", "mv", "dot"], np.matmul),
    **dict.fromkeys(["addmm", "baddbmm", "addmv"], lambda c, a, b: c + a @ b),
    **{
        name: each(getattr(t, name))
        for name in ("reciprocal", "sqrt", "exp", "log", "sin", "cos", "atan", "erf", "log1p")
    },
    "pow": each(t.power),
    "rsqrt": each(lambda a: t.reciprocal(t.sqrt(a))),
    "expm1": each(lambda a: t.exp(a) - 1),
    "cosh": each(lambda a: (t.exp(a) + t.exp(-a)) / 2),
    "sinh": each(lambda a: (t.exp(a) - t.exp(-a)) / 2),
    "log2": each(lambda a: t.log(a) / math.log(2)),
    "tanh": each(t.tanh),
    "sigmoid": each(t.sigmoid),
    "softplus": lambda a, beta=1, threshold=20: each(t.softplus)(beta * a) / beta,
    "log_sigmoid_forward": lambda a: [-each(t.softplus)(-a)] * 2,
    "logaddexp": lambda a, b: a + each(t.softplus)(b - a),
    "_softmax": _softmax,
    "_log_softmax": _log_softmax,
    "logsumexp": _logsumexp,
    "sum": _sum,
    "mean": _mean,
    "var": _variance,
    "var_mean": lambda x, dim=None, **how: [_variance(x, dim, **how), _mean(x, dim)],
    "prod": _reduction(t.multiply),
    "cumsum": lambda x, dim, dtype=None: np.cumsum(x, dim),
    "linalg_vector_norm": _norm,
    "_linalg_solve_ex": _solve,
    "_linalg_slogdet": _slogdet,
    "mse_loss": lambda x, y, reduction=1: _reduced((x - y) * (x - y), reduction),
    "huber_loss": _huber,
    "smooth_l1_loss": lambda x, y, reduction=1, beta=1.0: _huber(x, y, reduction, beta) / beta,
    "nll_loss_forward": _nll_loss,
    "binary_cross_entropy_with_logits": _cross_entropy_with_logits,
    # Kinks.
    "relu": each(lambda a: t.maximum(a, 0.0)),
    "leaky_relu": lambda a, slope=0.01: slope * a + (1 - slope) * each(t.maximum)(a, 0.0),
    "abs": each(lambda a: t.maximum(a, -a)),
    "maximum": each(t.maximum),
    "minimum": each(_minimum),
    "amax": _reduction(t.maximum),
    "amin": _reduction(_minimum),
    "max": _extreme(t.maximum),
    "min": _extreme(_minimum),
    **dict.fromkeys(["clamp", "clamp_min"], _clamp),
    "clamp_max": lambda x, max: _clamp(x, None, max),
    # Choices.
    "lt": each(t.less),
    "gt": each(lambda a, b: t.less(b, a)),
    "le": each(lambda a, b: 1 - t.less(b, a)),
    "ge": each(lambda a, b: 1 - t.less(a, b)),
    "eq": each(t.equal),
    "ne": each(lambda a, b: 1 - t.equal(a, b)),
    **dict.fromkeys(["logical_not", "bitwise_not"], each(lambda a: 1 - _truth(a))),
    **dict.fromkeys(["logical_and", "bitwise_and"], each(lambda a, b: _truth(a * b))),
    **dict.fromkeys(["logical_or", "bitwise_or"], each(lambda a, b: _truth(a * a + b * b))),
    **dict.fromkeys(["sign", "sgn"], each(lambda a: t.less(0.0, a) - t.less(a, 0.0))),
    "where": xp.where,
    "masked_fill": lambda x, mask, value: xp.where(mask, value, x),
    "gather": _gather,
    "index": _index,
}
