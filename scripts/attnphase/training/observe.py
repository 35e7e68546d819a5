"""What is measured on a student: its overlaps at the end, and along the way."""

from typing import cast

import numpy as np

from attnphase.model.arrays import Array, Tensor
from attnphase.model.data import Sentences
from attnphase.model.heads import by_head
from attnphase.model.mechanism import mechanism
from attnphase.model.source import rooted
from attnphase.model.task import Task
from attnphase.training.backend import Backend
from attnphase.training.row import TrainingRow, Trajectory

COLLAPSED = 1e-4  # q below this share of the teacher's is Q = 0, whose direction means nothing


class Observer:
    """q = σ² tr Qᵀ Σ Q/d, θ = σ² ‖Qᵀ Σ Q*‖/d, and m, the root mean square of ‖Qᵀ p_l‖/√d."""

    def __init__(self, data: Sentences, task: Task, backend: Backend) -> None:
        self.backend, self.d, self.task, root = backend, data.d, task, data.source.root
        self.root = None if root is None else backend.put(root)
        self.teacher = backend.put(task.sigma**2 * rooted(data.Q_star.T, root).T / data.d)
        self.positions = backend.put(data.p.T / np.sqrt(data.d))
        self.seen: list[tuple[Array, Tensor, Tensor]] = []

    def overlaps(self, Q: Tensor) -> Tensor:
        """q, m and θ for each cell: (cells, 3)."""
        seen = rooted(Q, self.root)
        q = (seen * seen).sum((1, 2)) * self.task.sigma**2 / self.d
        m, theta = ((x * x).sum((1, 2)) ** 0.5 for x in (Q @ self.positions, seen @ self.teacher))
        return self.backend.xp.stack([q, m / self.task.L**0.5, theta], 1)

    def describe(self, Q: Tensor) -> list[TrainingRow]:
        """The semantic cosine is θ/(σ√q), and the positional one m √d/(γ ‖Q‖)."""
        task, get, rows = self.task, self.backend.get, []
        norms = np.sqrt(get((Q * Q).sum((1, 2))) / self.d).tolist()
        thetas, ms = get(rooted(Q, self.root) @ self.teacher), get(Q @ self.positions)
        for k, (q, m, theta) in enumerate(get(self.overlaps(Q)).tolist()):
            semantic = positional = 0.0
            if q > COLLAPSED * task.sigma**2 * task.teacher_sharpness:
                semantic = theta / (task.sigma * q**0.5)
                positional = m / (task.position_strength * norms[k])
            row = TrainingRow(
                mechanism=mechanism(semantic, positional),
                q=q,
                m=m,
                theta=theta,
                cos_semantic=semantic,
                cos_positional=positional,
            )
            rows.append(cast(TrainingRow, row | by_head(thetas[k], ms[k].T, task.heads)))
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
