"""Descent to a local minimum of the inner problem, compiled together with the loss.

With V = F Fᵀ and z = μ + C^½ x Fᵀ, the problem has no units but those of the loss:

    M = min over x of  ½ ‖x‖² + loss(y, z)
"""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from attnphase.compiler import arrays as xp
from attnphase.compiler.loss import Loss
from attnphase.compiler.machine import Given, Routine, run
from attnphase.compiler.terms import Scalar, Variables, larger, less, select, sqrt
from attnphase.model.arrays import Array

MOST_ROUNDS = 100
DECREMENT = 1e-9  # a descent ends when its step would gain this share of ‖x‖²
ROUNDING = 1e-6  # the relative error of a loss, at worst
FIRST_STEP = 0.5  # at most, in typical fields
NUDGE = 1e-6  # of a typical field, in the difference that gives the Hessian
SHRINK = 0.3  # of a step that has failed
LEAST_CURVATURE = 0.02  # of Newton's model, against the 1 of ½ ‖x‖²
PAIRS = 3  # that L-BFGS remembers
HESSIAN_TERMS = 2000  # up to which Newton's method repays its compilation
WIDTHS = (1e-1, 1e-2, 1e-3, 1e-4)  # of a kink in turn, against the spread of its argument
SHARPER = (1e-1, 1e-2, 1e-3, 1e-4)  # further factors on the last width, for the observables
ON_KINK = 1e-5  # of the spread of a kink's argument: the fields on the kink then lie within this
WIDER = 1e-4  # the relative change of a width, in the difference that gives ∂loss/∂w
TAIL = 20  # √(V slope/field), past which the last width shrinks in proportion


class Proximal:
    """Newton's method in a trust region, or L-BFGS where the Hessian is large or unknown.

    `spreads` are those of the loss's kinks, and `field` is a typical entry of z, and `slope` one of
    the gradient.
    """

    def __init__(
        self, loss: Loss, root_C: Array, spreads: Array, field: float, slope: float = 0.0
    ) -> None:
        self.slope = slope
        self.loss, self.root_C, self.spreads, self.field = loss, root_C, spreads, field
        (L, R), new = loss.shape, loss.graph.variables
        self.is_newton = not loss.eager and L * R * (loss.size + (L * R) ** 2) < HESSIAN_TERMS
        self.mu, self.F = new(L, R), new(R, R)
        self.trial, self.best, self.step, self.found = (new(L, R) for _ in range(4))
        self.value, self.radius, self.gain, self.going, self.decrement = (new() for _ in range(5))
        pairs = 0 if self.is_newton else PAIRS
        self.gradient, self.scale = new(L * R * bool(pairs)), new()
        self.s, self.y, self.rho = new(pairs, L * R), new(pairs, L * R), new(pairs)

    def at(self, arguments: Array) -> "Proximal":
        """With these further arguments of the loss. It shares the compiled code."""
        if not len(arguments):
            return self
        _ = self._routines
        other = copy(self)
        other.loss = self.loss.at(arguments)
        return other

    def descend(
        self,
        y: Array,
        mu: Array,
        F: Array,
        x: Array,
        decrement: float = DECREMENT,
        ladder: Sequence[float] = (),
    ) -> tuple[Array, Array]:
        """Descend from x to the minimum below it, and return its x and M.

        The kinks take each width of the `ladder` in turn, or else the usual ones.
        """
        radius = FIRST_STEP * self.field * len(mu) ** 0.5 / np.abs(F).max()
        for width in ladder or (self._ladder(F) if len(self.spreads) else WIDTHS[:1]):
            given: list[tuple[Variables, Any]] = [
                (self.loss.y, y),
                (self.mu, mu),
                (self.F, F),
                (self.trial, x),
            ]
            given += [(self.value, np.inf), (self.radius, radius), (self.scale, 1.0)]
            given += [(self.decrement, decrement)]
            if self.loss.eager:
                return self._in_turns(given)
            given += [*self._widths(width), (self.loss.p, self.loss.arguments)]
            x, M = run(self._routines, given, [self.found, self.value], self.going, MOST_ROUNDS)
            if not np.isfinite(x.sum()):
                (last,) = run(self._routines, given, [self.best], self.going, MOST_ROUNDS)
                self.loss.confirm_undefined(y, self.fields(mu, F, last), self.field)
        return x, M

    def exact_fields(self, y: Array, mu: Array, F: Array, x: Array) -> Array:
        """Return z at these minima, with those that lie on a rounded kink exactly on its corner."""
        if not len(self.spreads):
            return self.fields(mu, F, x)
        ladder = [self._ladder(F)[-1] * factor for factor in SHARPER]
        x = self.descend(y, mu, F, x, DECREMENT * SHARPER[-1], ladder)[0]
        return self.loss.onto_kinks(y, self.fields(mu, F, x), ON_KINK * self.spreads)

    def excess(self, y: Array, z: Array, F: Array) -> Array:
        """Return what rounding the kinks adds to M at its minima z, which is w ∂loss/∂w."""
        widths = self.widths(F)
        wider = [(variable, (1 + WIDER) * width) for variable, width in widths]
        return (self.loss(y, z, wider)[0] - self.loss(y, z, widths)[0]) / WIDER

    def widths(self, F: Array) -> Given:
        """Of the kinks, at the end of a descent."""
        return self._widths(self._ladder(F)[-1]) if len(self.spreads) else []

    def _ladder(self, F: Array) -> list[float]:
        """At a large V the forces are so weak that the tail of a rounded kink would rival them."""
        excess = np.abs(F).max() * (self.slope / self.field) ** 0.5 / TAIL
        more = np.geomspace(1, excess, 2 + int(np.log10(excess)))[1:] if excess > 1 else ()
        return [*WIDTHS, *(WIDTHS[-1] / x for x in more)]

    def _widths(self, width: float) -> Given:
        return [(k.width, width * x) for k, x in zip(self.loss.kinks, self.spreads, strict=False)]

    def fields(self, mu: Array, F: Array, x: Array) -> Array:
        """z, for numbers or for terms."""
        moved = F @ x if x.ndim == 3 else x @ F.T
        return mu + (np.tensordot(self.root_C, moved, 1) if self._is_correlated else moved)

    def slopes(self, y: Array, z: Array, F: Array) -> Array:
        """The loss's gradient in x."""
        return self.fields(0 * z, F.T, self.loss(y, z, self.widths(F))[1])

    def response(self, y: Array, z: Array, F: Array) -> Array:
        """∂x/∂x₀ at a minimum, if μ moves by C^½ x₀ Fᵀ: (I + ∇²ₓ loss)⁻¹ − I, as (n, L R, L R)."""
        (L, R, n), columns = z.shape, []
        step = NUDGE * self.field / np.abs(F).max()
        for unit in step * np.eye(L * R).reshape(-1, L, R, 1):
            up, down = (self.slopes(y, self.fields(z, F, x), F) for x in (unit, -unit))
            columns.append((up - down).reshape(-1, n) / (2 * step))
        return np.linalg.inv(np.eye(L * R) + np.transpose(columns)) - np.eye(L * R)

    @cached_property
    def _is_correlated(self) -> bool:
        return not np.array_equal(self.root_C, np.eye(len(self.root_C)))

    def _in_turns(self, given: Given) -> tuple[Array, Array]:
        """For a loss that runs in Python: one round at a time, on the sentences still going."""
        (_, y), (_, mu), (_, F), (_, x), *first = given
        kept = [self.trial, self.best, self.step, self.value, self.radius, self.gain]
        kept += [self.gradient, self.scale, self.s, self.y, self.rho, self.decrement]
        state, left = [(self.trial, x), *first], np.arange(x.shape[-1])
        found, M = x.copy(), np.empty(len(left))
        for _ in range(MOST_ROUNDS):
            value, slope = self.loss(y[..., left], self.fields(mu[..., left], F, state[0][1]))
            own = [(self.F, F), (self.loss.value, value), (self.loss.gradient, slope), *state]
            wanted = [*kept, self.found, self.going]
            *values, found[..., left], going = run(self._routines[-1:], own, wanted)
            M[left], left = values[3], left[going > 0]
            state = [(each, x[..., going > 0]) for each, x in zip(kept, values, strict=True)]
            if not len(left):
                break
        return found, M

    @cached_property
    def _routines(self) -> list[Routine]:
        loss, graph = self.loss, self.loss.graph
        z = self.fields(self.mu.terms, self.F.terms, self.trial.terms)
        placing = Routine(graph, [(loss.z, z)])
        if self.is_newton:
            return [placing, Routine(graph, self._round(*loss.derivatives()))]
        stepping = Routine(graph, self._round(loss.value.terms.item(), loss.gradient.terms, None))
        return [stepping] if loss.eager else [placing, loss.first_order, stepping]

    def _pulled_back(self, slopes: Array) -> Array:
        """From a derivative in z to that in x, on the last axis."""
        own = slopes.reshape(-1, *self.loss.shape) @ self.F.terms
        return (self.root_C @ own if self._is_correlated else own).reshape(slopes.shape)

    def _round(self, loss: Scalar, slope: Array, hessian: Array | None) -> Given:
        """Accept or reject the trial point, and choose the next."""
        x, best, last = (each.terms.ravel() for each in (self.trial, self.best, self.step))
        least, radius, gain = (each.terms.item() for each in (self.value, self.radius, self.gain))
        value, g = x @ x * 0.5 + loss, x + self._pulled_back(slope.ravel())
        # Where rounding hides a gain, the slope shows it (Hager and Zhang, 2005).
        slack = select(less(g @ last, gain), ROUNDING, 0.0)
        is_lower = less(value - slack * larger(value, -value), least)
        learnt: Given = []
        if hessian is None:
            step, learnt = self._quasi_newton(g, is_lower)
        else:
            H = self._pulled_back(self._pulled_back(hessian).T) + np.eye(len(x))
            step = -_solved(H, g)
            # The curvature of a power such as |x|^1.5 is infinite at zero.
            step = xp.where(less(step @ step, np.inf), step, -g)
        length = sqrt(last @ last)
        radius = select(is_lower, larger(radius, 2 * length), SHRINK * length)
        share = radius / larger(radius, sqrt(step @ step) + 1e-300)
        gain = select(is_lower, -(g @ step), SHRINK * gain)
        step, best = xp.where(is_lower, share * step, SHRINK * last), xp.where(is_lower, x, best)
        going = gain - self.decrement.terms.item() * (best @ best)
        return [
            *((self.trial, best + step), (self.best, best), (self.step, step)),
            *((self.value, select(is_lower, value, least)), (self.radius, radius)),
            *((self.gain, gain), (self.going, going)),
            (self.found, xp.where(less(0.0, going), best, best + step)),
            *learnt,
        ]

    def _quasi_newton(self, g: Array, is_lower: Scalar) -> tuple[Array, Given]:
        """Nocedal's two loops. A pair along which the function is not convex has ρ = 0."""
        s, y = self.step.terms.ravel(), g - self.gradient.terms
        is_convex = less(1e-300, s @ y)
        rho = np.append(select(is_convex, 1 / (s @ y), 0.0), self.rho.terms[:-1])
        scale = select(is_convex, s @ y / (y @ y), 2 * self.scale.terms.item())
        S, Y = (
            np.vstack([s, self.s.terms[:-1]]),
            np.vstack([xp.where(is_convex, y, 0.0), self.y.terms[:-1]]),
        )
        step, weights = -g, []
        for k in range(PAIRS):
            weights.append(rho[k] * (S[k] @ step))
            step = step - weights[k] * Y[k]
        step = select(less(0.0, s @ s), scale, 1.0) * step
        for k in reversed(range(PAIRS)):
            step = step + (weights[k] - rho[k] * (Y[k] @ step)) * S[k]
        kept = (self.gradient, xp.where(is_lower, g, self.gradient.terms))
        return step, [kept, (self.scale, scale), (self.s, S), (self.y, Y), (self.rho, rho)]


def _solved(H: Array, g: Array) -> Array:
    """H⁻¹ g by LDLᵀ, with each pivot made positive so that the step descends."""
    H, g, inverses = H.copy(), g.copy(), []
    for j in range(len(g)):
        inverses.append(1 / larger(larger(H[j, j], -H[j, j]), LEAST_CURVATURE))
        for i in range(j + 1, len(g)):
            ratio = H[i, j] * inverses[j]
            H[i, j + 1 : i + 1] -= ratio * H[j + 1 : i + 1, j]
            g[i] -= ratio * g[j]
    for j in reversed(range(len(g))):
        g[j] = (g[j] - sum(H[j + 1 :, j] * g[j + 1 :])) * inverses[j]
    return g
