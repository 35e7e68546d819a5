"""The path of each run, as it is watched."""

import numpy as np

from attnphase.model.arrays import Array, Tensor
from attnphase.training.backend import Backend
from attnphase.training.sample import Observer

Trajectory = dict[str, list[float]]  # the times `t`, and each overlap at them


class Recorder:
    def __init__(self, observer: Observer, backend: Backend) -> None:
        self.observer, self.backend = observer, backend
        self.seen: list[tuple[Array, Tensor, Tensor]] = []

    def watch(self, cells: Array, t: Tensor, Q: Tensor) -> None:
        """Keep a point of each cell's trajectory, on the device."""
        self.seen.append((cells, t, self.observer.overlaps(Q)))

    def trajectories(self, count: int) -> list[Trajectory]:
        paths: list[dict[float, list[float]]] = [{} for _ in range(count)]
        for cells, t, overlaps in self.seen:
            times, rows = self.backend.get(t).ravel().tolist(), self.backend.get(overlaps).tolist()
            for cell, time, row in zip(cells, times, rows, strict=True):
                paths[cell][time] = row  # a rejected step repeats its time
        names, found = self.observer.names, []
        for path in paths:
            columns = np.array(list(path.values())).reshape(-1, len(names)).T.tolist()
            found.append({"t": list(path), **dict(zip(names, columns, strict=True))})
        return found
