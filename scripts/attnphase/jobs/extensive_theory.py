"""The cells of the theory of extensive rank, and of its Bayes-optimal line."""

from collections.abc import Sequence

from attnphase import progress
from attnphase.extensive.bayes import optimum
from attnphase.extensive.model import Extensive
from attnphase.extensive.theory import solve
from attnphase.jobs.settings import Results, Settings


def fixed_points(cells: Sequence[Settings]) -> Results:
    for index, cell in enumerate(progress.over(cells)):
        yield index, solve(Extensive.of(cell), cell["alpha"], cell["ridge"])


def optima(cells: Sequence[Settings]) -> Results:
    for index, cell in enumerate(progress.over(cells)):
        yield index, optimum(Extensive.of(cell), cell["alpha"])
