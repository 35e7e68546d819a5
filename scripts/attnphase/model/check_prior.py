"""Refusing wrong coordinates and a wrong penalty, with the cause."""

import pickle
import random as pythons

import numpy as np
import torch

from attnphase.model import calls, coordinates
from attnphase.model.arrays import Tensor
from attnphase.model.base import Model, has
from attnphase.model.calls import fault
from attnphase.model.random import Seeded

SOME = 251  # a prime, so that no other axis is mistaken for theirs
DECADES = 6  # of the weights' size, over which a penalty must stop falling
HALVINGS = 12  # a bend this much sharper than its interval stalls coordinate descent as a kink does


def check_coordinates(model: Model) -> None:
    if not has(model, "coordinates"):
        return
    d, before = model._dim, generators()
    i = np.linspace(0, d - 1, min(d, SOME)).astype(int)
    first, second = (calls.coordinates(model, i, d, Seeded(len(i), 0)) for _ in range(2))
    if before != generators() or not all(map(torch.equal, first, second)):
        raise fault(model, "coordinates takes random numbers from elsewhere. Use `random` alone")
    n = max(2, len(i) // 2)
    few = calls.coordinates(model, i[:n], d, Seeded(n, 0))
    if not all(torch.allclose(x, whole[:n], 1e-5, 0) for x, whole in zip(few, first, strict=True)):
        why = "It may be given any of them, and need not normalise the entries"
        raise fault(model, f"coordinates mixes the coordinates i. {why}")
    coordinates.moments(model)  # it looks at each of the d


def check_penalty(model: Model) -> None:
    if not has(model, "penalty"):
        return
    if "penalty" in getattr(getattr(model.loss, "__code__", None), "co_names", ()):
        why = "which is the name of the penalty on the weights. Give a helper another name"
        raise fault(model, f"loss calls the method penalty, {why}")
    R, rng = len(model.columns), np.random.default_rng(0)
    w = torch.tensor(np.hstack([np.eye(R), -np.eye(R), rng.standard_normal((R, SOME - 2 * R))]))
    values, slopes = calls.penalty_with_gradient(model, torch.hstack([w, 0 * w[:, :1]]))
    if not (values.isfinite().all() and slopes.isfinite().all()):
        raise fault(model, "penalty or its gradient is NaN or infinite. For |w|, use l1_penalty")
    if not same(calls.penalties(model, w[:, :5]), values[:5]):
        raise fault(model, "penalty mixes the rows. Reduce over the columns only, as in .sum(1)")
    far = torch.stack([calls.penalties(model, w * 10.0**k) for k in range(DECADES + 1)])
    lowest = far.nan_to_num(torch.inf, torch.inf, -torch.inf).amin(1)
    if lowest[-1] < lowest[-2] - 1e-3 * lowest[0].abs() or lowest.min() == -torch.inf:
        falls = f"it falls to {float(lowest.min()):.3g} at weights of size up to 1e{DECADES}"
        raise fault(model, f"penalty is unbounded below: {falls}")
    if _has_kink(model, w * torch.logspace(-2, 1, SOME, dtype=w.dtype)):
        why = "For |w| use l1_penalty, and otherwise round it, as in (x**2 + 0.01).sqrt()"
        raise fault(model, f"penalty has a kink or as sharp a bend, and must be smooth. {why}")


def _has_kink(model: Model, w: Tensor) -> bool:
    """By bisection between two rows: a jump of the gradient does not shrink with the interval.

    Half the intervals hold zero, where a norm has its kink.
    """

    def slope(rows: Tensor) -> Tensor:
        return calls.penalty_with_gradient(model, rows)[1]

    low, high, jumps = w.repeat(1, 2), torch.hstack([w.roll(1, 1), -0.7 * w]), []
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        first, second = ((slope(end) - slope(middle)).norm(dim=0) for end in (low, high))
        low, high = low.where(first > second, middle), middle.where(first > second, high)
        jumps.append(torch.maximum(first, second))
    rounding = 1e-4 * jumps[0].clamp(min=jumps[0].median())
    return bool((jumps[-1] > rounding.maximum(0.9 * jumps[-3])).any())


def same(first: Tensor, second: Tensor) -> bool:
    """Up to the rounding of single precision, which depends on the number of sentences."""
    first, second = first.double(), second.double()
    rounding = 1e-5 * float(second.abs().max()) if second.numel() else 0.0
    return first.shape == second.shape and torch.allclose(first, second, atol=rounding)


def generators() -> tuple[object, ...]:
    """The state of the generators that a program shares."""
    return torch.get_rng_state().tolist(), pickle.dumps(np.random.get_state()), pythons.getstate()
