"""Running torch code once, to find the terms of its result.

The terms are kept for each storage, so a view or a write through one needs no rule.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from attnphase.compiler.rules import RULES
from attnphase.compiler.terms import Array, Untraceable

# These copy entries of their first argument, and torch itself can say which go where.
MOVES = {"cat", "stack", "clone", "flip", "roll", "repeat", "tril", "triu", "diag_embed"}
MOVES |= {"index", "index_select", "gather", "_unsafe_view", "_to_copy", "view_copy"}
SHAPES = ("_like", "new_")  # in the name of one that only looks at a shape


def trace(
    function: Callable[..., Tensor], examples: Sequence[Tensor], terms: Sequence[Array]
) -> Array:
    """The terms of `function(*examples)`, if the examples' entries were these terms."""
    tracer, own = _Tracer(), [x.clone(memory_format=torch.contiguous_format) for x in examples]
    for tensor, entries in zip(own, terms, strict=True):
        tracer.entries(tensor, keep=True)[...] = entries
    with torch.no_grad(), _OneHot(), tracer:
        result = function(*own)
    if tracer.faults:  # they are not raised, since the code might catch them
        raise Untraceable(tracer.faults[0])
    return tracer.entries(result)


class _OneHot(TorchFunctionMode):
    """Torch's own looks at the values of the labels, to check their range."""

    def __torch_function__(
        self, function: Any, types: Any, given: Any = (), named: Any = None
    ) -> Any:
        values = [*given, *(named or {}).values()]
        if function is torch.nn.functional.one_hot and len(values) == 2 and values[1] > 0:
            return (values[0][..., None] == torch.arange(values[1])).long()
        return function(*given, **named or {})


class _Tracer(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.storages: dict[int, tuple[Any, Array]] = {}  # each is held, so its address is its own
        self.faults: list[str] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first call would import torch's compiler, which takes seconds

    def entries(self, x: Tensor, keep: bool = False) -> Array:
        """A view of the terms of its storage. Without `keep`, a constant stays one."""
        storage = x.untyped_storage()
        if not (keep or self._is_traced(x)):
            return np.array(x.detach().double().tolist(), object)
        if not self._is_traced(x):
            whole = x.detach().as_strided([storage.nbytes() // x.element_size()], [1], 0)
            self.storages[storage.data_ptr()] = storage, np.array(whole.double().tolist(), object)
        flat = self.storages[storage.data_ptr()][1][x.storage_offset() :]
        return np.lib.stride_tricks.as_strided(flat, x.shape, [8 * step for step in x.stride()])

    def _is_traced(self, x: Any) -> bool:
        return isinstance(x, torch.Tensor) and x.untyped_storage().data_ptr() in self.storages

    def __torch_dispatch__(self, op: Any, types: Any, given: Any = (), named: Any = None) -> Any:
        named, name = named or {}, op.overloadpacket.__name__
        is_view = op.is_view or torch.Tag.inplace_view in op.tags
        is_idle = self.faults or is_view or any(word in name for word in SHAPES)
        if is_idle or not any(map(self._is_traced, tree_leaves((given, named)))):
            return op(*given, **named)
        try:
            found = self._terms(op, name.removesuffix("_"), given, named)
        except (NotImplementedError, TypeError, ValueError) as error:
            if (result := self._decomposed(op, given, named)) is not NotImplemented:
                return result
            self.faults.append(f"{name} has no rule" + (f" for {error}" if str(error) else ""))
            return op(*given, **named)
        result = op(*given, **named)
        for tensor, entries in zip(tree_leaves(result), found, strict=True):
            if tensor.numel():
                self.entries(tensor, keep=True)[...] = _fitted(entries, tensor.shape)
        return result

    def _terms(self, op: Any, name: str, given: Any, named: Any) -> list[Array]:
        if name in ("copy", "fill", "zero"):
            value = tree_map_only(torch.Tensor, self.entries, given[1:] or (0.0,))[0]
            return [np.broadcast_to(np.array(value, object), given[0].shape)]
        if name == "_to_copy" and not named.get("dtype", torch.double).is_floating_point:
            if given[0].is_floating_point() or named["dtype"] == torch.bool:
                raise NotImplementedError("a cast that rounds")
        elif name in MOVES and not any(map(self._is_traced, tree_leaves(given[1:]))):
            return [self._moved(op, given, named)]
        if name == "_to_copy":
            return [self.entries(given[0])]
        if name not in RULES:
            raise NotImplementedError
        if name == "index" and any(
            x.dtype == torch.bool for x in filter(torch.is_tensor, given[1])
        ):
            raise NotImplementedError("a mask")
        given, named = tree_map_only(torch.Tensor, self.entries, (given, named))
        found = RULES[name](*given, **named)
        return found if isinstance(found, list) else [found]

    def _moved(self, op: Any, given: Any, named: Any) -> Array:
        pool: list[Any] = [0.0]  # what `tril` and its like fill in

        def numbered(x: Tensor) -> Tensor:
            pool.extend(self.entries(x).ravel())
            return torch.arange(len(pool) - x.numel(), len(pool)).reshape(x.shape)

        options = {key: x for key, x in named.items() if key != "dtype"}
        places = op(tree_map(numbered, given[0]), *given[1:], **options)
        return np.array(pool, object)[places.numpy()]

    def _decomposed(self, op: Any, given: Any, named: Any) -> Any:
        """In torch's own simpler operations, if it has them."""
        if op is torch.ops.aten._local_scalar_dense.default:
            return NotImplemented
        from torch._decomp import decomposition_table

        if op not in decomposition_table or op.namespace != "aten":
            return NotImplemented
        with self:
            return decomposition_table[op](*given, **named)


def _fitted(entries: Any, shape: Sequence[int]) -> Array:
    entries = np.array(entries, object)  # a copy, since it may be a view of its target
    return entries.reshape(shape) if entries.size == np.prod(shape) else entries
