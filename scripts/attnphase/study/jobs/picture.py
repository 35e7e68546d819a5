"""Picture cells: a trained pair of students, with the risk between them and their attention."""

from attnphase.models.attention.training.picture import picture
from attnphase.study.jobs.sample import sample_of
from attnphase.study.jobs.settings import Row, Settings, each, task_of
from attnphase.training.backend import OutOfRoom


@each
def compute(cell: Settings) -> Row:
    how = cell["method"].optimizer, cell["settle"], cell["init_scale"]
    try:
        return picture(sample_of(cell), task_of(cell), *how)
    except OutOfRoom:
        return {"status": "out_of_memory"}
