"""Running torch code once, to find the terms of its result.

The terms are kept for each storage, so a view or a write through one needs no rule.
"""

import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from attnphase.compiler import operations
from attnphase.compiler.rules.elementwise import truth
from attnphase.compiler.terms import Array, Untraceable
from attnphase.compiler.trees import mapped, tensors_in

# These copy entries of their first argument, and torch itself can say which go where.
MOVES = {"cat", "stack", "clone", "flip", "roll", "repeat", "tril", "triu", "diag_embed"}
MOVES |= {"index", "index_select", "gather", "_unsafe_view", "view_copy"}
SHAPES = ("_like", "new_")  # an operation with this in its name reads only a tensor's shape
# These only raise an error on a wrong value. The check of each answer in torch still raises it.
ASSERTIONS = ("_linalg_check_errors", "_is_all_true")
EXITS = (
    "tolist",
    "numpy",
    "__array__",
    "__dlpack__",
)  # the ways for a tensor's values out of torch


def trace(
    function: Callable[..., Tensor], examples: Sequence[Tensor], terms: Sequence[Array]
) -> Array:
    """Run the function on the examples, whose entries stand for `terms`, and return its terms."""
    tracer, inputs = _Tracer(), [x.clone(memory_format=torch.contiguous_format) for x in examples]
    for tensor, entries in zip(inputs, terms, strict=True):
        tracer.entries(tensor, keep=True)[...] = entries
    try:
        with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), _Rewriting(tracer), tracer:
            result = function(*inputs)
    finally:
        if tracer.fault:  # the code may have caught it, or raised another in its place
            raise tracer.fault
    return tracer.entries(result)


class _Rewriting(TorchFunctionMode):
    """It replaces the functions that look at values before the tracer can see them."""

    def __init__(self, tracer: "_Tracer") -> None:
        super().__init__()
        self.tracer = tracer

    def __torch_function__(
        self, function: Any, types: Any, given: Any = (), named: Any = None
    ) -> Any:
        named, name = named or {}, getattr(function, "__name__", "")
        if name in EXITS and self.tracer.is_traced(given[0]):
            self.tracer.fault = Untraceable(f"it computes outside torch, by way of {name}")
        if function is torch.nn.functional.one_hot:
            return _one_hot(*given, **named)
        if name == "__setitem__" and _fills_a_mask(*given):
            target, mask, value = given
            return target.masked_fill_(mask[(..., *[None] * (target.ndim - mask.ndim))], value)
        return function(*given, **named)


def _users_line() -> str:
    """Name the line that is running, among those that are neither torch's nor the compiler's."""
    libraries = (
        Path(torch.__file__).parent,
        Path(__file__).parent,
        Path(__file__).parents[1] / "model",
    )
    for frame in reversed(traceback.extract_stack()):
        if not any(map(Path(frame.filename).is_relative_to, libraries)):
            return f"at line {frame.lineno} of {Path(frame.filename).name}, "
    return ""


def _one_hot(input: Tensor, num_classes: int = -1) -> Tensor:
    count = int(input.max()) + 1 if num_classes == -1 else num_classes
    return (input[..., None] == torch.arange(count)).long()


def _fills_a_mask(target: Tensor, index: Any, value: Any) -> bool:
    is_mask = torch.is_tensor(index) and index.dtype == torch.bool
    return is_mask and not getattr(value, "ndim", 0)


class _Tracer(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        # By address. Each storage is kept alive, so that no later one gets its address.
        self.storages: dict[int, tuple[Any, Array]] = {}
        self.fault: Exception | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first call would import torch's compiler, which takes seconds

    def entries(self, x: Tensor, keep: bool = False) -> Array:
        """Return the tensor's terms. With `keep`, a constant tensor is followed from now on."""
        storage = x.untyped_storage()
        if not (keep or self.is_traced(x)):
            return np.array(x.detach().double().tolist(), object)
        if not self.is_traced(x):
            whole = x.detach().as_strided([storage.nbytes() // x.element_size()], [1], 0)
            self.storages[storage.data_ptr()] = storage, np.array(whole.double().tolist(), object)
        flat = self.storages[storage.data_ptr()][1][x.storage_offset() :]
        return np.lib.stride_tricks.as_strided(flat, x.shape, [8 * step for step in x.stride()])

    def is_traced(self, x: Any) -> bool:
        return isinstance(x, torch.Tensor) and x.untyped_storage().data_ptr() in self.storages

    def __torch_dispatch__(self, op: Any, types: Any, given: Any = (), named: Any = None) -> Any:
        named, name = named or {}, operations.name_of(op)
        is_idle = name in ASSERTIONS or any(word in name for word in SHAPES)
        if is_idle or not any(map(self.is_traced, tensors_in((given, named)))):
            return op(*given, **named)
        try:
            return self._followed(op, given, named)
        except Exception as error:
            is_worded = isinstance(error, Untraceable)
            self.fault = Untraceable(f"{_users_line()}{error}") if is_worded else error
            raise

    def _followed(self, op: Any, given: Any, named: Any) -> Any:
        """Run the operation, and keep the terms of its results."""
        with self:  # some operations are only names for others, and autograd too sees those
            if (result := op.decompose(*given, **named)) is not NotImplemented:
                return result
        name = operations.name_of(op)
        is_move = name in MOVES and not any(map(self.is_traced, tensors_in((given[1:], named))))
        if not (is_move or operations.has_rule(op)):
            return self._in_parts(op, given, named)
        if is_move:
            found: list[Array | None] = [self._moved(op, given, named)]
        else:
            found = operations.applied(op, given, named, self.entries)
        result = op(*given, **named)
        for tensor, terms in zip(tensors_in(result), found, strict=True):
            if terms is not None and tensor.numel():
                if not (is_move or name in operations.WRITES or tensor.dtype in operations.TYPES):
                    raise Untraceable(f"it computes {name} in {tensor.dtype}")
                terms = np.array(terms, object)  # a copy, since it may be a view of its target
                terms = truth(terms) if tensor.dtype == torch.bool else terms
                self.entries(tensor, keep=True)[...] = terms
        return result

    def _moved(self, op: Any, given: Any, named: Any) -> Array:
        pool: list[Any] = [0.0]  # what `tril` and its like fill in

        def numbered(x: Tensor) -> Tensor:
            pool.extend(self.entries(x).ravel())
            return torch.arange(len(pool) - x.numel(), len(pool)).reshape(x.shape)

        places = op(mapped(given[0], numbered), *given[1:], **named)
        return np.array(pool, object)[places.numpy()]

    def _in_parts(self, op: Any, given: Any, named: Any) -> Any:
        """Run an operation that has no rule: as a view, or by torch's own simpler operations."""
        name = operations.name_of(op)
        if name in ("_local_scalar_dense", "equal", "allclose"):
            raise Untraceable(
                "it turns a tensor into a Python number, as `if`, `item` or a check does"
            )
        if op.namespace != "aten" and not op.is_view:
            raise Untraceable(f"{name} has no rule")
        if op.is_view or torch.Tag.inplace_view in op.tags:
            result = op(*given, **named)
            views = (x for x in tensors_in(result) if x.numel())
            if all(self.is_traced(x) and x.dtype == given[0].dtype for x in views):
                return result
        try:
            from torch._decomp import decomposition_table  # it is slow to load, and private

            with self:
                return decomposition_table[op](*given, **named)
        except Exception as error:
            raise Untraceable(f"{name} has no rule") from error
