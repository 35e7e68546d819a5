"""The values of torch code of y and z, for many sentences, which come last in each array."""

from collections.abc import Callable, Hashable

import numpy as np
import torch

from attnphase.compiler.checking import Reference, differing
from attnphase.compiler.machine import Routine, run
from attnphase.compiler.terms import Array, Graph, Untraceable

TRACED = 2  # sentences


class Function:
    """It is compiled if it can be, and if it then agrees with torch on the examples y and z."""

    def __init__(
        self, function: Callable[..., torch.Tensor], y: Array, z: Array, name: str, owner: Hashable
    ) -> None:
        self.reference, self.latest = Reference(name, owner, function), (y, z)
        shape = self._in_torch(y, z).shape[:-1]
        self._fast = self.reference.compiled(lambda: self._compiled(shape))

    def __call__(self, y: Array, z: Array) -> Array:
        self.latest = y, z
        return (self._fast or self._in_torch)(y, z)

    def confirm(self) -> None:
        """Raise `Mismatch` unless torch agrees on the sentences of the latest call."""
        if self._fast and (cause := self._difference(self._fast)):
            self.reference.reject(cause)

    def _in_torch(self, y: Array, z: Array) -> Array:
        return self.reference.function(*_tensors(y, z)).movedim(0, -1).numpy()

    def _compiled(self, shape: tuple[int, ...]) -> Callable[[Array, Array], Array]:
        from attnphase.compiler.tracing import trace  # it needs names that torch may drop

        graph, few = Graph(), [x[..., :TRACED] for x in self.latest]
        inputs, output = [graph.variables(*x.shape[:-1]) for x in few], graph.variables(*shape)
        terms = trace(self.reference.function, _tensors(*few), [x.terms for x in inputs])[0]
        routine = Routine(graph, [(output, terms)])

        def fast(y: Array, z: Array) -> Array:
            return run([routine], list(zip(inputs, (y, z), strict=True)), [output])[0]

        if cause := self._difference(fast):
            raise Untraceable(cause)
        return fast

    def _difference(self, fast: Callable[[Array, Array], Array]) -> str:
        y, z = self.latest
        (count,) = differing(lambda *x: [fast(*x)], y, z, [self._in_torch(y, z)], [1.0])
        return f"it differs from torch on {count:,} of {z.shape[-1]:,} sentences" if count else ""


def _tensors(*arrays: Array) -> list[torch.Tensor]:
    return [torch.from_numpy(np.ascontiguousarray(x)).movedim(-1, 0) for x in arrays]
