"""The optimizers by name. Each takes a batch of starts to its final weights."""

from collections.abc import Callable

import numpy as np

from attnphase.model.arrays import Array, Tensor
from attnphase.training.flow import flow
from attnphase.training.method import Method, Watch
from attnphase.training.risk import Risk


def gd(risk: Risk, Q: Tensor, method: Method, watch: Watch) -> Tensor:
    """Q ← Q − step ∇R."""
    for k in range(1, method.steps + 1):
        Q = Q - method.step * risk.gradient(Q)
        _now_and_then(watch, risk, k, k * method.step, Q)
    return Q


def adam(risk: Risk, Q: Tensor, method: Method, watch: Watch) -> Tensor:
    """Adam with torch's defaults, written out so that a CPU cell need not import torch."""
    mean = square = 0 * Q
    for k in range(1, method.steps + 1):
        G = risk.gradient(Q)
        mean, square = 0.9 * mean + 0.1 * G, 0.999 * square + 0.001 * G * G
        Q = Q - method.step / (1 - 0.9**k) * mean / ((square / (1 - 0.999**k)) ** 0.5 + 1e-8)
        # Denormal numbers, which a collapse to zero reaches, would slow each step a hundredfold.
        Q, mean = (risk.xp.where(abs(x) < 1e-12, 0.0, x) for x in (Q, mean))
        _now_and_then(watch, risk, k, k, Q)
    return Q


def lbfgs(risk: Risk, Q: Tensor, method: Method, watch: Watch) -> Tensor:
    """SciPy's L-BFGS, a cell at a time. It runs on the host, and may change basin."""
    from scipy.optimize import minimize

    def run(cell: int, start: Array) -> Array:
        one, calls = risk.select(np.array([cell])), 0

        def objective(x: Array) -> tuple[float, Array]:
            nonlocal calls
            calls += 1
            point = risk.backend.put(x.reshape(1, *start.shape))
            _now_and_then(lambda _, t, Q: watch(np.array([cell]), t, Q), one, calls, calls, point)
            return one.value(point)[0], risk.backend.get(one.gradient(point)).ravel().astype(float)

        options = {"ftol": 1e-10, "gtol": 1e-8, "maxiter": 2000}
        end = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=options).x
        return end.reshape(start.shape)

    return risk.backend.put(np.stack([run(k, q) for k, q in enumerate(risk.backend.get(Q))]))


def amp(risk: Risk, Q: Tensor, method: Method, watch: Watch) -> Tensor:
    """Message passing, loaded on demand: it needs the theory's compiled inner minimiser."""
    from attnphase.training.amp import message_passing

    return message_passing(risk, Q, watch)


def _now_and_then(watch: Watch, risk: Risk, k: int, t: float, Q: Tensor) -> None:
    """Watch about twenty steps in each decade."""
    if k < 10 or int(20 * np.log10(k)) > int(20 * np.log10(k - 1)):
        watch(np.arange(len(Q)), risk.xp.full_like(risk.ridge, t), Q)


OPTIMIZERS: dict[str, Callable[[Risk, Tensor, Method, Watch], Tensor]] = {
    "flow": flow,
    "gd": gd,
    "adam": adam,
    "lbfgs": lbfgs,
    "amp": amp,
}
