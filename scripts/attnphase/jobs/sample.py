"""From a cell's settings to its training set."""

from typing import Any

from attnphase.family.model import Family
from attnphase.family.training.data import Sentences, draw
from attnphase.family.training.sample import FamilySample
from attnphase.jobs.settings import Settings, family_of, model_of
from attnphase.training.sample import Sample


def sampling_of(cell: Settings) -> str:
    """An optimizer that streams its sentences only measures its loss on the cell's own."""
    return "lazy" if "method" in cell and cell["method"].optimizer.streams else cell["sampling"]


def sample_of(cell: Settings, grown_from: int | None = None) -> Sample[Any]:
    """The model's own where it has one, and otherwise that of its definition."""
    if isinstance(model := model_of(cell), Family):
        return FamilySample(sentences_of(cell, grown_from))
    from attnphase.training.drawn import Drawn  # it loads torch

    return Drawn(model, cell["alpha"], cell["dim"], cell["seed"], sampling_of(cell), grown_from)


def sentences_of(cell: Settings, grown_from: int | None = None) -> Sentences:
    how = sampling_of(cell), cell["token_law"], grown_from
    return draw(cell["alpha"], cell["dim"], cell["seed"], family_of(cell), *how)
