"""The whole solution at a fixed point, in the model's columns and with the tables' signs."""

from typing import Any

import numpy as np

from attnphase.theory.point import FixedPoint

STUDENT = ("a", "B2", "arguments")


def matrices(point: FixedPoint) -> dict[str, Any]:
    """As plain data. Its `replicas` are each scramble's student, and give a test its error."""
    system, (state, _, hats) = point.system, point.plain
    g, k = system.orientation(point.state), state.rank
    pull, m_hat, q_hat = (point.alpha * x.mean(0) for x in (hats.pull, hats.m_hat, hats.q_hat))
    V_hat, Lambda = system.prior.V_hat(state), system.prior.Lambda(state)
    of_a = system.sigma * (pull + V_hat @ state.a) * state.layout.free_a[:k]
    of_c = state.geometry.P.T @ m_hat * state.layout.free_c[:k]

    found = dict(zip(STUDENT, system.student(point.state, g), strict=True))
    found["a_hat"] = g.of(np.hstack([of_a, of_c.T]))
    for name, square in {"V": state.V, "q_hat": q_hat, "V_hat": V_hat, "Lambda": Lambda}.items():
        found[name] = g.turned(square)

    replicas: list[dict[str, Any]] = [{} for _ in point.states]
    each = zip(*(system.student(x, g) for x in point.states), strict=True)
    for name, values in zip(STUDENT, map(np.array, each), strict=True):
        for replica, x in zip(replicas, values - values.mean(0), strict=True):
            replica[name] = (found[name] + point.stretch * x).tolist()
    return {name: x.tolist() for name, x in found.items()} | {"replicas": replicas}
