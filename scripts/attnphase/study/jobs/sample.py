"""From a cell's settings to its training set."""

from collections.abc import Sequence
from typing import Any

from attnphase.study.jobs.settings import Settings, groups, model_of
from attnphase.training.sample import sample_class


def sampling_of(cell: Settings) -> str:
    """An optimizer that streams its sentences only measures its loss on the cell's own."""
    return "lazy" if "method" in cell and cell["method"].optimizer.streams else cell["sampling"]


def sample_of(cell: Settings, grown_from: int | None = None, generation: int = 0) -> Any:
    model, how = model_of(cell), (sampling_of(cell), grown_from, generation)
    return sample_class(model).draw(model, cell["alpha"], cell["dim"], cell["seed"], *how)


def sharing(cells: Sequence[Settings]) -> list[list[int]]:
    """The indices of the cells that can use one sample."""
    return groups(cells, free=(*sample_class(model_of(cells[0])).shared_over, "ridge", "init"))
