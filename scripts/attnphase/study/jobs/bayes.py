"""The cells of the Bayes-optimal line. Each holds the whole curve, and so has no α."""

from attnphase.study.jobs.settings import Row, Settings, each, model_of
from attnphase.theory.bayes.channel import channel_of
from attnphase.theory.bayes.line import trace


@each
def compute(cell: Settings) -> Row:
    return trace(channel_of(model_of(cell)), cell["effort"])
