"""Picture cells: a trained pair of students, with the risk between them and their attention."""

from collections.abc import Sequence

from attnphase import progress
from attnphase.family.training.picture import picture
from attnphase.jobs.sample import sentences_of
from attnphase.jobs.settings import Results, Settings, task_of
from attnphase.training.backend import OutOfRoom


def compute(cells: Sequence[Settings]) -> Results:
    for index, cell in enumerate(progress.over(cells)):
        try:
            how = cell["method"].optimizer, cell["settle"], cell["init_scale"]
            yield index, picture(sentences_of(cell), task_of(cell), *how)
        except OutOfRoom:
            yield index, {"status": "out_of_memory"}
