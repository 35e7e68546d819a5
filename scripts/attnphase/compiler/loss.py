"""A loss ℓ(y, z) with its derivatives, for many sentences, which come last in each array.

It may have further arguments p, which are numbers that all sentences share.
"""

import logging
from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property

import numpy as np

from attnphase.compiler.derivatives import dependent, gradient
from attnphase.compiler.machine import Given, Routine, run
from attnphase.compiler.terms import (
    TINY,
    Array,
    Graph,
    Scalar,
    Untraceable,
    Variables,
    ancestors,
    less,
    select,
)

Definition = Callable[..., Scalar]  # of y, z and each p, as the terms of one sentence
Eager = Callable[..., tuple[Array, Array]]  # of the same: the loss and its gradient in z
SINGLE = 1e-4  # the eager loss may round to single precision
NUDGE = 1e-3  # of an argument, in the difference that gives an eager loss's derivative
PROJECTIONS = 20  # a field on several kinks at once needs more than one


class Loss:
    """Compiled from `definition`, or else `eager`."""

    def __init__(
        self,
        labels: tuple[int, ...],
        fields: tuple[int, int],
        definition: Definition | None,
        eager: Eager | None = None,
        arguments: Sequence[float] | Array = (),
    ) -> None:
        self.graph, self.shape, self.eager = Graph(), fields, eager
        self.y, self.z = self.graph.variables(*labels), self.graph.variables(*fields)
        self.value, self.gradient = self.graph.variables(), self.graph.variables(*fields)
        self.p, self.in_p = (self.graph.variables(len(arguments)) for _ in range(2))
        self.arguments = np.array(arguments, float)
        self._value = definition(self.y.terms, self.z.terms, *self.p.terms) if definition else 0.0
        self._gradient = gradient(self._value, self.z.terms)
        active = dependent(self._value, self.z.terms)
        self.kinks = [kink for kink in self.graph.kinks.values() if kink.argument in active]

    def __call__(self, y: Array, z: Array, widths: Given = ()) -> tuple[Array, Array]:
        """The value and the gradient. Without `widths` a kink is sharp."""
        if self.eager:
            return self.eager(y, z, *self.arguments)
        given = [*self._given(y, z), *widths]
        value, slope = run([self.first_order], given, [self.value, self.gradient])
        return value, slope

    def at(self, arguments: Array) -> "Loss":
        """With these p. It shares the compiled code."""
        if not len(arguments):
            return self
        _ = self.first_order, self._in_arguments
        other = copy(self)
        other.arguments = arguments
        return other

    def in_arguments(self, y: Array, z: Array, widths: Given = ()) -> Array:
        """∂ℓ/∂p, for each sentence."""
        if not self.eager:
            return run([self._in_arguments], [*self._given(y, z), *widths], [self.in_p])[0]
        steps = np.diag(NUDGE * np.maximum(np.abs(self.arguments), 0.1))
        up, down = ([self.at(self.arguments + x)(y, z)[0] for x in own] for own in (steps, -steps))
        return np.subtract(up, down) / (2 * np.diag(steps)[:, None])

    def _given(self, y: Array, z: Array) -> Given:
        return [(self.y, y), (self.z, z), (self.p, self.arguments)]

    @cached_property
    def _in_arguments(self) -> Routine:
        return Routine(self.graph, [(self.in_p, gradient(self._value, self.p.terms))])

    @cached_property
    def size(self) -> int:
        """The terms of the gradient."""
        return len(ancestors(self._gradient.ravel()))

    @cached_property
    def first_order(self) -> Routine:
        return Routine(self.graph, [(self.value, self._value), (self.gradient, self._gradient)])

    def derivatives(self) -> tuple[Scalar, Array, Array]:
        """The terms of the value, of the gradient, and of the Hessian on the flattened z."""
        z, slopes = self.z.terms.ravel(), self._gradient.ravel()
        hessian = np.empty((len(z), len(z)), object)
        for k, slope in enumerate(slopes):
            hessian[k, k:] = hessian[k:, k] = gradient(slope, z[k:])
        return self._value, self._gradient, hessian

    def onto_kinks(self, y: Array, z: Array, within: Array) -> Array:
        """Project z onto each kink whose argument is nearer to zero than its entry of `within`."""
        reach, routine = self._projection
        for _ in range(PROJECTIONS):
            z = run([routine], [*self._given(y, z), (reach, within)], [self.gradient])[0]
        return z

    @cached_property
    def _projection(self) -> tuple[Variables, Routine]:
        z, reach = self.z.terms, self.graph.variables(len(self.kinks))
        for (argument, _), within in zip(self.kinks, reach.terms, strict=True):
            normal = gradient(argument, self.z.terms)
            is_on = less(argument * argument, within * within)
            z = z - select(is_on, argument / ((normal * normal).sum() + TINY), 0.0) * normal
        return reach, Routine(self.graph, [(self.gradient, z)])

    def spreads(self, y: Array, z: Array) -> Array:
        """Of each kink's argument, its standard deviation over these sentences.

        There are none if the kinks cancel, as that in the shift of a softmax does.
        """
        if not self.kinks:
            return np.empty(0)
        found = self.graph.variables(len(self.kinks))
        routine = Routine(self.graph, [(found, [kink.argument for kink in self.kinks])])
        spreads = np.nanstd(run([routine], self._given(y, z), [found])[0], axis=1)
        wide = [(kink.width, x) for kink, x in zip(self.kinks, spreads, strict=True)]
        return np.empty(0) if agree(self(y, z, wide)[0], self(y, z)[0], 1e-10) else spreads


def compiled(
    definition: Definition, eager: Eager, y: Array, z: Array, name: str, *p: float
) -> Loss:
    """If it can be, and then agrees with `eager` on these sentences. Otherwise it runs as that."""
    expected, shapes = eager(y, z, *p), (y.shape[:-1], (z.shape[0], z.shape[1]))
    try:
        loss = Loss(*shapes, definition, None, p)
        if all(agree(*pair, SINGLE) for pair in zip(loss(y, z), expected, strict=True)):
            return loss
        cause = "it computes outside torch"
    except Untraceable as error:
        cause = str(error)
    logging.getLogger(__name__).warning(f"{name} is not compiled, and so is slower: {cause}.")
    return Loss(*shapes, None, eager, p)


def agree(found: Array, expected: Array, tolerance: float) -> bool:
    """Where the expected is finite, for each sentence against its own size or a typical one."""
    finite = np.isfinite(expected)
    gap, size = np.abs(found[finite] - expected[finite]), np.abs(expected[finite])
    return not finite.any() or bool((gap <= tolerance * (size + size.mean())).all())
