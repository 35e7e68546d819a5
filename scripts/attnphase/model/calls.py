"""Calling a model's methods, with a cause for each fault.

Fields come and go with the sentences last, (L, R, n). The model gets a copy with them first.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from attnphase.errors import InputError
from attnphase.model.arrays import Tensor
from attnphase.model.base import MAX_TOKENS, Model
from attnphase.model.random import Random, Seeded
from attnphase.model.running import FEWEST, backward, own_copy, raised, running


def fault(model: Model, what: str) -> InputError:
    return InputError(f"the model {type(model).__name__}: {what}.")


def sentences(model: Model, n: int, *seed: int) -> tuple[Tensor, Tensor]:
    """`draw` from a seeded generator."""
    u, y = draw(model, Seeded(max(n, FEWEST), *seed))
    return u[:n], y[:n]


def draw(model: Model, random: Random) -> tuple[Tensor, Tensor]:
    """u (n, L, K), and y. Real numbers come in double precision."""
    with _calling(model, "draw", torch.empty(0, dtype=torch.float64)), torch.no_grad():
        drawn = model.draw(random)
    if not (
        isinstance(drawn, tuple | list) and len(drawn) == 2 and all(map(torch.is_tensor, drawn))
    ):
        raise fault(model, f"draw must return two tensors, u and y, and returned {_kind(drawn)}")
    (u, y), n, K = (x.detach() for x in drawn), random.n, len(model.directions)
    if u.ndim != 3 or (u.shape[0], u.shape[2]) != (n, K) or not u.shape[1]:
        wanted = f"(n, L, K), with n = {n} sentences and K = {K} directions"
        raise fault(model, f"draw returned u with {_kind(u)}, and its shape must be {wanted}")
    if u.shape[1] > MAX_TOKENS:
        raise fault(model, f"draw returned {u.shape[1]} tokens, over the limit of {MAX_TOKENS}")
    if y.shape[:1] != (n,):
        wanted = f"begin with the n = {n} sentences"
        raise fault(model, f"draw returned y with {_kind(y)}, and its shape must {wanted}")
    for name, x in (("u", u), ("y", y)):
        if x.is_complex() or not x.isfinite().all():
            raise fault(model, f"draw returned {name} with NaN, infinite or complex entries")
    return u.double(), y.double() if y.is_floating_point() else y


def each(model: Model, method: str, y: Tensor, z: Tensor) -> Tensor:
    """`loss`, `error` or `log_likelihood`, for each sentence."""
    return _numbers(model, method, y, z.permute(2, 0, 1))


def bayes_errors(model: Model, y: Tensor, u: Tensor) -> Tensor:
    return _numbers(model, "bayes_error", y, u)


def baseline_errors(model: Model, y: Tensor, seen: Tensor) -> Tensor:
    like = torch.empty(0, dtype=torch.float64)
    with _calling(model, "baseline_error", like), torch.no_grad():
        values = model.baseline_error(own_copy(y), seen.clone())
    return _checked(model, "baseline_error", values, max(len(y), FEWEST))[: len(y)].double()


def preimages(model: Model, y: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
    n, y, u = len(u), own_copy(y), own_copy(u)
    with _calling(model, "preimages", u), torch.no_grad():
        found = model.preimages(y, u)
    shapes = [getattr(x, "shape", ()) for x in found] if isinstance(found, tuple | list) else []
    if len(shapes) != 2 or shapes[0] != (*shapes[1], *u.shape[1:]) or shapes[1][:-1] != (len(u),):
        wanted = "two tensors, of the shapes (n, some, L, K) and (n, some)"
        raise fault(model, f"preimages must return {wanted}, and returned {_kind(found)}")
    return found[0][:n].double(), found[1][:n].double()


def with_gradient(model: Model, y: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
    """The loss, and its derivative in z."""
    leaf = z.detach().requires_grad_()
    with torch.enable_grad():
        values = each(model, "loss", y, leaf)
        try:
            gradient = backward(values, leaf, torch.ones_like(values))
        except Exception as error:
            raise fault(model, f"loss has no gradient in z: autograd {raised(error)}") from error
    return values.detach(), gradient


def _numbers(model: Model, method: str, y: Tensor, x: Tensor) -> Tensor:
    n, y, x = len(x), own_copy(y), own_copy(x)
    with _calling(model, method, x), torch.set_grad_enabled(x.requires_grad):
        values = getattr(model, method)(y, x)
    return _checked(model, method, values, len(x))[:n].to(x)


def _checked(model: Model, method: str, values: Tensor, n: int) -> Tensor:
    if not torch.is_tensor(values) or values.shape != (n,):
        wanted = f"one number for each sentence, of shape ({n},)"
        raise fault(model, f"{method} must return {wanted}, and returned {_kind(values)}")
    return values


@contextmanager
def _calling(model: Model, method: str, like: Tensor) -> Iterator[None]:
    try:
        with running(like):
            yield
    except Exception as error:
        raise fault(model, f"{method} {raised(error)}") from error


def _kind(value: object) -> str:
    if isinstance(value, torch.Tensor):
        return f"the shape {tuple(value.shape)}"
    if isinstance(value, tuple | list):
        return f"({', '.join(type(x).__name__ for x in value)})"
    return type(value).__name__
