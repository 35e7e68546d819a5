"""Calling a model's torch code: in any precision, on any device, and with a cause for each fault.

Fields come and go with the sentences last, (L, R, n). The model sees them first, as a view.
"""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from attnphase.errors import InputError
from attnphase.model.arrays import Tensor
from attnphase.model.base import Model
from attnphase.model.random import Random

SOFTMAXES = (torch.softmax, torch.Tensor.softmax, torch.nn.functional.softmax)
PRODUCTS = (torch.matmul, torch.bmm, torch.Tensor.matmul, torch.Tensor.__matmul__)
FEW_TERMS = 4  # in each entry of a product of matrices, up to which a plain sum beats BLAS


def fault(model: Model, what: str) -> InputError:
    return InputError(f"the model {type(model).__name__}: {what}.")


def draw(model: Model, random: Random) -> tuple[Tensor, Tensor]:
    """u (n, L, K) in double precision, and y."""
    with _running(model, "draw", torch.empty(0, dtype=torch.float64)), torch.no_grad():
        drawn = model.draw(random)
    if not (
        isinstance(drawn, tuple | list) and len(drawn) == 2 and all(map(torch.is_tensor, drawn))
    ):
        raise fault(model, f"draw must return two tensors, u and y, and returned {_kind(drawn)}")
    (u, y), n, K = drawn, random.n, len(model.directions)
    if u.ndim != 3 or (u.shape[0], u.shape[2]) != (n, K) or not u.shape[1]:
        wanted = f"(n, L, K), with n = {n} sentences and K = {K} directions"
        raise fault(model, f"draw returned u with {_kind(u)}, and its shape must be {wanted}")
    if y.shape[:1] != (n,):
        wanted = f"begin with the n = {n} sentences"
        raise fault(model, f"draw returned y with {_kind(y)}, and its shape must {wanted}")
    for name, x in (("u", u), ("y", y)):
        if x.is_complex() or not x.isfinite().all():
            raise fault(model, f"draw returned {name} with NaN, infinite or complex entries")
    return u.double(), y


def each(model: Model, method: str, y: Tensor, z: Tensor) -> Tensor:
    """`loss`, `error` or `log_likelihood`, for each sentence."""
    return _numbers(model, method, y, z.clone().permute(2, 0, 1))  # it may change them in place


def bayes_errors(model: Model, y: Tensor, u: Tensor) -> Tensor:
    return _numbers(model, "bayes_error", y, u.clone())


def preimages(model: Model, y: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
    with _running(model, "preimages", u):
        found = model.preimages(y.clone(), u.clone())
    shapes = [getattr(x, "shape", ()) for x in found] if isinstance(found, tuple | list) else []
    if len(shapes) != 2 or shapes[0] != (*shapes[1], *u.shape[1:]) or shapes[1][:-1] != (len(u),):
        wanted = "two tensors, of the shapes (n, some, L, K) and (n, some)"
        raise fault(model, f"preimages must return {wanted}, and returned {_kind(found)}")
    return found[0].double(), found[1].double()


def _numbers(model: Model, method: str, y: Tensor, x: Tensor) -> Tensor:
    with _running(model, method, x):
        values = getattr(model, method)(y.clone(), x)
    if not torch.is_tensor(values) or values.shape != x.shape[:1]:
        wanted = f"one number for each sentence, of shape ({len(x)},)"
        raise fault(model, f"{method} must return {wanted}, and returned {_kind(values)}")
    return values.to(x.dtype)


def with_gradient(model: Model, y: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
    """The loss, and its derivative in z."""
    leaf = z.detach().requires_grad_()
    with torch.enable_grad():
        values = each(model, "loss", y, leaf)
        try:
            (gradient,) = torch.autograd.grad(values, leaf, torch.ones_like(values))
        except RuntimeError as error:
            raise fault(model, f"loss has no gradient in z by autograd: {error}") from None
    return values.detach(), gradient


@contextmanager
def _running(model: Model, method: str, like: Tensor) -> Iterator[None]:
    """Tensors that the model makes have the precision and the device of `like`."""
    usual = torch.get_default_dtype()
    torch.set_default_dtype(like.dtype)
    try:
        with nullcontext() if like.is_cpu else like.device, _Adapted(like):
            yield
    except Exception as error:
        code = getattr(model, method).__code__.co_filename
        own = [x for x in traceback.extract_tb(error.__traceback__) if x.filename == code]
        where = f" at line {own[-1].lineno} of {Path(code).name}" if own else ""
        raise fault(model, f"{method} raised {type(error).__name__}{where}: {error}") from error
    finally:
        torch.set_default_dtype(usual)


class _Adapted(TorchFunctionMode):
    """A model's constants follow its fields, and two operations run along the sentences.

    On a CPU, torch is slow at a softmax or a product over a short last axis. With the sentences
    last, the paper's loss and its gradient take a third of the time.
    """

    def __init__(self, like: Tensor) -> None:
        super().__init__()
        self.dtype, self.device, self.on_cpu = like.dtype, like.device, like.is_cpu

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, given: Any = (), named: Any = None
    ) -> Any:
        named, name = named or {}, function.__name__
        in_place = name.startswith(("__i", "__set")) or (name[-1] == "_" and name[-2] != "_")
        given = [x if in_place and k == 0 else self._own(x) for k, x in enumerate(given)]
        if self.on_cpu and function in SOFTMAXES and not named.get("dtype"):
            x, dim = given[0], given[1] if len(given) > 1 else named.get("dim")
            if isinstance(dim, int) and 0 < abs(dim) < x.ndim:
                return x.movedim(0, -1).softmax(dim % x.ndim - 1).movedim(-1, 0)
        if self.on_cpu and function in PRODUCTS and not named and _are_small(*given):
            a, b = given[0].movedim(0, -1)[:, :, None], given[1].movedim(0, -1)
            return sum((a[:, k] * b[k] for k in range(1, len(b))), a[:, 0] * b[0]).movedim(-1, 0)
        return function(*given, **named)

    def _own(self, x: Any) -> Any:
        if not isinstance(x, torch.Tensor):
            return x
        return x.to(self.device, self.dtype if x.is_floating_point() else x.dtype)


def _are_small(a: Tensor, b: Tensor) -> bool:
    return bool(a.ndim == b.ndim == 3 and 0 < a.shape[2] == b.shape[1] <= FEW_TERMS)


def _kind(value: object) -> str:
    if isinstance(value, torch.Tensor):
        return f"the shape {tuple(value.shape)}"
    if isinstance(value, tuple | list):
        return f"({', '.join(type(x).__name__ for x in value)})"
    return type(value).__name__
