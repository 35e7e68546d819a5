"""Baseline cells, on the same sentences as training."""

from collections.abc import Sequence

from attnphase.baseline.fit import fit
from attnphase.jobs.settings import Results, Settings, groups, task_of
from attnphase.model.data import draw


def compute(cells: Sequence[Settings]) -> Results:
    for group in groups(cells, free=("omega",)):
        cell = cells[group[0]]
        data = draw(cell["alpha"], cell["dim"], cell["seed"], task_of(cell))
        for index in group:
            yield index, fit(data, task_of(cells[index]))
        del data  # before the next group draws its own
