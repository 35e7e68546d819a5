"""Baseline cells, on the same sentences as training."""

from collections.abc import Sequence

from attnphase import progress
from attnphase.baseline.fit import fit
from attnphase.jobs.sample import sentences_of
from attnphase.jobs.settings import Results, Settings, groups, task_of


def compute(cells: Sequence[Settings]) -> Results:
    for group in progress.over(groups(cells, free=("omega",))):
        rows = fit(sentences_of(cells[group[0]]), [task_of(cells[index]) for index in group])
        yield from zip(group, rows, strict=True)
