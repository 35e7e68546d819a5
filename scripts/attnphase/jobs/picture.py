"""Picture cells: a trained pair of students, with the risk between them and their attention."""

from collections.abc import Sequence

from attnphase.jobs.sample import sentences_of
from attnphase.jobs.settings import Results, Settings, task_of
from attnphase.training.backend import OutOfRoom
from attnphase.training.picture import picture


def compute(cells: Sequence[Settings]) -> Results:
    for index, cell in enumerate(cells):
        try:
            yield index, picture(sentences_of(cell), task_of(cell), cell["method"].optimizer)
        except OutOfRoom:
            yield index, {"status": "out_of_memory"}
