"""Picture cells: a trained pair of students, with the risk between them and their attention."""

from collections.abc import Sequence

from attnphase.jobs.settings import Results, Settings, task_of
from attnphase.model.data import draw
from attnphase.training.picture import picture


def compute(cells: Sequence[Settings]) -> Results:
    for index, cell in enumerate(cells):
        task = task_of(cell)
        data = draw(cell["alpha"], cell["dim"], cell["seed"], task)
        yield index, picture(data, task, cell["method"].optimizer)
