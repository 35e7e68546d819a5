"""From a cell's settings to its training set."""

from attnphase.jobs.settings import Settings, task_of
from attnphase.model.data import Sentences, draw


def sentences_of(cell: Settings, grown_from: int | None = None) -> Sentences:
    how = cell["sampling"], cell["token_law"], grown_from
    return draw(cell["alpha"], cell["dim"], cell["seed"], task_of(cell), *how)
