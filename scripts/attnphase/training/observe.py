"""What is measured on a student: its overlaps at the end, and along the way."""

import numpy as np

from attnphase.model.arrays import Array, Tensor
from attnphase.model.data import Sentences
from attnphase.model.mechanism import mechanism
from attnphase.model.task import Task
from attnphase.training.backend import Backend
from attnphase.training.row import TrainingRow, Trajectory

COLLAPSED = 1e-4  # ‖Q‖²/d below this is Q = 0, whose direction means nothing


class Observer:
    """q = σ² ‖Q‖²/d, θ = σ² ‖Qᵀ Q*‖/d, and m, the root mean square of ‖Qᵀ p_l‖/√d."""

    def __init__(self, data: Sentences, task: Task, backend: Backend) -> None:
        self.backend, self.d = backend, data.d
        self.sigma, self.gamma = task.sigma, task.position_strength
        self.teacher = backend.put(self.sigma**2 * data.Q_star / data.d)
        self.positions = backend.put(data.p.T / np.sqrt(data.p.size))
        self.seen: list[tuple[Array, Tensor, Tensor]] = []

    def overlaps(self, Q: Tensor) -> Tensor:
        """q, m and θ for each cell: (cells, 3)."""
        q = (Q * Q).sum((1, 2)) * self.sigma**2 / self.d
        m, theta = (((Q @ M) ** 2).sum((1, 2)) ** 0.5 for M in (self.positions, self.teacher))
        return self.backend.xp.stack([q, m, theta], 1)

    def describe(self, Q: Tensor) -> list[TrainingRow]:
        rows = []
        for q, m, theta in self.backend.get(self.overlaps(Q)).tolist():
            size = q**0.5 if q > COLLAPSED * self.sigma**2 else np.inf
            semantic, positional = theta / (self.sigma * size), self.sigma * m / (self.gamma * size)
            rows.append(
                TrainingRow(
                    mechanism=mechanism(semantic, positional),
                    q=q,
                    m=m,
                    theta=theta,
                    cos_semantic=semantic,
                    cos_positional=positional,
                )
            )
        return rows

    def watch(self, cells: Array, t: Tensor, Q: Tensor) -> None:
        """Keep a point of each cell's trajectory, on the device."""
        self.seen.append((cells, t, self.overlaps(Q)))

    def trajectories(self, count: int) -> list[Trajectory]:
        paths: list[dict[float, list[float]]] = [{} for _ in range(count)]
        for cells, t, overlaps in self.seen:
            times, rows = self.backend.get(t).ravel().tolist(), self.backend.get(overlaps).tolist()
            for cell, time, row in zip(cells, times, rows, strict=True):
                paths[cell][time] = row  # a rejected step repeats its time
        found = []
        for path in paths:
            q, m, theta = np.array(list(path.values())).reshape(-1, 3).T.tolist()
            found.append(Trajectory(t=list(path), q=q, m=m, theta=theta))
        return found
