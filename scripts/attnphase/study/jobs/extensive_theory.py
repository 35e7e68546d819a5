"""The cells of the theory of extensive rank, and of its Bayes-optimal line."""

from attnphase.models.extensive.bayes import optimum
from attnphase.models.extensive.model import Extensive
from attnphase.models.extensive.theory import solve
from attnphase.study.jobs.settings import each

fixed_points = each(lambda cell: solve(Extensive.of(cell), cell["alpha"], cell["ridge"]))
optima = each(lambda cell: optimum(Extensive.of(cell), cell["alpha"]))
