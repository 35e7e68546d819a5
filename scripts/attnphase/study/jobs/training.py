"""Training cells. Those that share their sentences train together."""

from collections.abc import Sequence
from typing import Any

from attnphase import progress
from attnphase.model.arrays import Array
from attnphase.model.base import Task
from attnphase.study.jobs.sample import sample_of, sampling_of, sharing
from attnphase.study.jobs.settings import Results, Settings, task_of
from attnphase.training.backend import Backend
from attnphase.training.sample import Sample
from attnphase.training.train import Trained, train


def compute(cells: Sequence[Settings], backend: Backend) -> Results:
    for group in progress.over(sharing(cells)):
        data, first = sample_of(cells[group[0]]), cells[group[0]]
        # Lazy tokens depend on the products asked of them, and a cell must not on its batch.
        lazy = sampling_of(first) == "lazy"
        for together in progress.over([[k] for k in group] if lazy else [group]):
            starts = [(task_of(cells[k]), cells[k]["init"]) for k in together]
            for index, trained in zip(together, run(data, starts, first, backend), strict=True):
                yield index, trained.row
        del data  # before the next group draws its own


def run(
    data: Sample[Any], starts: Sequence[tuple[Task, str | Array]], cell: Settings, backend: Backend
) -> list[Trained]:
    """Train as the cell's settings say."""
    method = cell["method"]
    how = method.optimizer, backend, method.trajectory, method.curvature
    results = train(data, starts, *how, settle=cell["settle"], scale=cell["init_scale"])
    for trained in results:
        trained.row["device"] = "cuda" if backend.device else "cpu"
    return results
