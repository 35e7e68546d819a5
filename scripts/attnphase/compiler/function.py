"""The values of torch code for many sentences, which come last in each array."""

from collections.abc import Callable

import numpy as np
import torch

from attnphase.compiler.loss import SINGLE, agree
from attnphase.compiler.machine import Routine, run
from attnphase.compiler.terms import Array, Graph, Untraceable
from attnphase.compiler.tracing import trace
from attnphase.errors import InputError

TRACED = 2  # sentences


def compiled_function(
    function: Callable[..., torch.Tensor], *examples: Array
) -> Callable[..., Array]:
    """If it can be, and then agrees with torch on the examples. Otherwise it runs in torch."""

    def tensors(*arrays: Array) -> list[torch.Tensor]:
        return [torch.from_numpy(x).movedim(-1, 0) for x in arrays]

    def eager(*arrays: Array) -> Array:
        return function(*tensors(*arrays)).movedim(0, -1).numpy()

    def fast(*arrays: Array) -> Array:
        return run([routine], list(zip(inputs, arrays, strict=True)), [output])[0]

    graph, expected = Graph(), eager(*examples)
    inputs = [graph.variables(*x.shape[:-1]) for x in examples]
    output, few = graph.variables(*expected.shape[:-1]), [x[..., :TRACED] for x in examples]
    try:
        terms = trace(function, tensors(*few), [x.terms for x in inputs])[0]
    except (Untraceable, InputError):  # it has just run without the tracer
        return eager
    routine = Routine(graph, [(output, terms)])
    found = fast(*examples)
    is_same = np.array_equal(np.isfinite(found), np.isfinite(expected))
    return fast if is_same and agree(found, expected, SINGLE) else eager
