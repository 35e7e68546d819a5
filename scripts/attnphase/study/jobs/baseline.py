"""Baseline cells, on the same sentences as training."""

from collections.abc import Sequence

from attnphase import progress
from attnphase.study.jobs.sample import sample_of, sharing
from attnphase.study.jobs.settings import Results, Settings, model_of


def compute(cells: Sequence[Settings]) -> Results:
    for group in progress.over(sharing(cells)):
        rows = sample_of(cells[group[0]]).baselines([model_of(cells[index]) for index in group])
        yield from zip(group, ({"status": "solved", **row} for row in rows), strict=True)
