"""Theory cells: one branch at one point, or all of them."""

from collections.abc import Sequence

from attnphase import progress
from attnphase.family.theory.system import diagram_of
from attnphase.jobs.settings import Results, Settings, task_of
from attnphase.theory.describe import row_at


def compute(cells: Sequence[Settings]) -> Results:
    for index, cell in enumerate(progress.over(cells)):
        alpha = cell["alpha"]
        yield index, row_at(diagram_of(*task_of(cell), alpha, alpha), alpha, cell["branch"])
