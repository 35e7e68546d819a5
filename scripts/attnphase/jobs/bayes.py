"""The cells of the Bayes-optimal line. Each holds the whole curve, and so has no α."""

from collections.abc import Sequence

from attnphase import progress
from attnphase.bayes.line import trace
from attnphase.family.channel import channel_of
from attnphase.jobs.settings import Results, Settings, model_of


def compute(cells: Sequence[Settings]) -> Results:
    for index, cell in enumerate(progress.over(cells)):
        yield index, trace(channel_of(model_of(cell)), cell["effort"])
