"""How the theory's solves end at random points of the range that it is meant for."""

from collections import Counter

import numpy as np

from attnphase.model.base import Task
from attnphase.models.attention.model import Family
from attnphase.theory.describe import row_at
from attnphase.theory.diagram import diagram_of

POINTS = 60


def main() -> None:
    rng, statuses = np.random.default_rng(0), Counter[str]()
    for _ in range(POINTS):
        alpha, ridge = np.exp(rng.uniform(np.log([0.01, 0.001]), np.log([20, 0.1])))
        omega, first, second = rng.random(3)
        mixing = (first, 1 - first), (1 - second, second)
        model = Family(omega=omega, sigma=rng.uniform(0.3, 1), mixing=mixing)
        diagram = diagram_of(Task(model, ridge), alpha, alpha)
        statuses.update(row_at(diagram, alpha, branch)["status"] for branch in diagram.branches)
    print(dict(statuses))


if __name__ == "__main__":
    main()
