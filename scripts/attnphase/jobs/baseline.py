"""Baseline cells, on the same sentences as training."""

from collections.abc import Sequence

from attnphase.baseline.fit import fit
from attnphase.jobs.sample import sentences_of
from attnphase.jobs.settings import Results, Settings, groups, task_of


def compute(cells: Sequence[Settings]) -> Results:
    for group in groups(cells, free=("omega",)):
        data = sentences_of(cells[group[0]])
        for index in group:
            yield index, fit(data, task_of(cells[index]))
        del data  # before the next group draws its own
