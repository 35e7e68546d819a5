"""The cells of the theory of descent. d enters only by coordinates, or by the positional start."""

from collections.abc import Sequence

import numpy as np

from attnphase import progress
from attnphase.dynamics.curve import curve
from attnphase.dynamics.escape import escape
from attnphase.model.base import RANDOM
from attnphase.study.jobs.settings import Results, Row, Settings, each, groups, task_of
from attnphase.theory.system import system_of


def curves(cells: Sequence[Settings]) -> Results:
    for group in progress.over(groups(cells, free=["dim"])):
        first, solved = cells[group[0]], {}
        init = first["init"]
        how = first["method"].optimizer, init == RANDOM, first["effort"]
        for index in group:
            system = system_of(*task_of(cells[index]))
            starts = system.descent_starts(init, first["init_scale"], cells[index]["dim"])
            if (
                key := (system.model, np.hstack([x.a for x in starts]).round(12).tobytes())
            ) not in solved:
                solved[key] = curve(system, first["alpha"], starts, *how)
            yield index, solved[key]


@each
def escapes(cell: Settings) -> Row:
    system, d = system_of(*task_of(cell)), cell["dim"]
    (start,) = system.descent_starts(RANDOM, cell["init_scale"], d)
    return escape(system, cell["alpha"], start, cell["method"].optimizer, d, cell["effort"])
