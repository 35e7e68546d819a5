"""Baseline cells, on the same sentences as training."""

from collections.abc import Sequence

from attnphase import progress
from attnphase.family.training.baseline import fit
from attnphase.jobs.sample import sentences_of
from attnphase.jobs.settings import Results, Settings, family_of, groups


def compute(cells: Sequence[Settings]) -> Results:
    for group in progress.over(groups(cells, free=("omega",))):
        rows = fit(sentences_of(cells[group[0]]), [family_of(cells[index]) for index in group])
        yield from zip(group, rows, strict=True)
