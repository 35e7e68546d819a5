"""Training cells. Those that share their sentences train together."""

from collections.abc import Sequence

from attnphase.jobs.sample import sentences_of
from attnphase.jobs.settings import Results, Settings, groups, task_of
from attnphase.training.backend import Backend
from attnphase.training.train import train


def compute(cells: Sequence[Settings], backend: Backend) -> Results:
    for group in groups(cells, free=("omega", "ridge", "init")):
        data, method = sentences_of(cells[group[0]]), cells[group[0]]["method"]
        # Lazy tokens depend on the products asked of them, and a cell must not on its batch.
        lazy = cells[group[0]]["sampling"] == "lazy"
        for together in [[k] for k in group] if lazy else [group]:
            starts = [(task_of(cells[k]), cells[k]["init"]) for k in together]
            results = train(
                data, starts, method.optimizer, backend, method.trajectory, method.curvature
            )
            for index, trained in zip(together, results, strict=True):
                yield index, trained.row | {"device": "cuda" if backend.device else "cpu"}
        del data  # before the next group draws its own
