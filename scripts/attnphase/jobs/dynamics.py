"""The cells of the theory of descent. Only the paper's positional start depends on d."""

from collections.abc import Sequence

import numpy as np

from attnphase import progress
from attnphase.dynamics.curve import curve
from attnphase.dynamics.escape import escape
from attnphase.family.learner import learner_of
from attnphase.jobs.settings import Results, Settings, groups, task_of
from attnphase.training.sample import RANDOM


def curves(cells: Sequence[Settings]) -> Results:
    for group in progress.over(groups(cells, free=["dim"])):
        first, solved = cells[group[0]], {}
        learner, init = learner_of(*task_of(first), first["effort"]), first["init"]
        for index in group:
            starts = learner.starts(init, first["init_scale"], cells[index]["dim"])
            if (key := np.hstack([x.a for x in starts]).round(12).tobytes()) not in solved:
                optimizer = first["method"].optimizer
                solved[key] = curve(learner, first["alpha"], starts, optimizer, init == RANDOM)
            yield index, solved[key]


def escapes(cells: Sequence[Settings]) -> Results:
    for index, cell in enumerate(progress.over(cells)):
        learner = learner_of(*task_of(cell), cell["effort"])
        (start,) = learner.starts(RANDOM, cell["init_scale"], cell["dim"])
        yield index, escape(learner, cell["alpha"], start, cell["method"].optimizer, cell["dim"])
