"""Training cells. Those that share their sentences train together."""

from collections.abc import Sequence

from attnphase.jobs.settings import Results, Settings, groups, task_of
from attnphase.model.data import draw
from attnphase.training.backend import Backend
from attnphase.training.train import train


def compute(cells: Sequence[Settings], backend: Backend) -> Results:
    for group in groups(cells, free=("omega", "ridge", "init")):
        cell = cells[group[0]]
        data = draw(cell["alpha"], cell["dim"], cell["seed"], task_of(cell))
        starts = [(task_of(cells[k]), cells[k]["init"]) for k in group]
        method = cell["method"]
        results = train(data, starts, method.optimizer, backend, method.trajectory)
        del data  # before the next group draws its own
        for index, trained in zip(group, results, strict=True):
            yield index, trained.row | {"device": "cuda" if backend.device else "cpu"}
