"""Theory cells: one branch at one point, or all of them."""

from collections.abc import Sequence

from attnphase import progress
from attnphase.family.theory.system import system_of
from attnphase.jobs.settings import Results, Settings, task_of
from attnphase.theory.describe import row_at


def compute(cells: Sequence[Settings]) -> Results:
    for index, cell in enumerate(progress.over(cells)):
        yield index, row_at(cell["alpha"], system_of(*task_of(cell)), cell["branch"])
