"""The cells that locate the lines of the paper's phase diagram, for one member of the family."""

from collections.abc import Sequence

from attnphase.family.theory.system import diagram_of
from attnphase.family.thresholds.boundaries import positional_end, semantic_onset, semantic_stable
from attnphase.family.thresholds.critical import alpha_c_and_l
from attnphase.family.thresholds.limit import omega_limit
from attnphase.jobs.settings import Results, Settings, family_of, task_of
from attnphase.theory.diagram import LOWEST, Diagram
from attnphase.thresholds.curves import scan

SEARCHED = {"status": "searched"}


def threshold(cells: Sequence[Settings]) -> Results:
    for index, asked in enumerate(map(_asked, cells)):
        alpha_c, alpha_l = alpha_c_and_l(*asked)
        found = alpha_c.columns("alpha_c") | alpha_l.columns("alpha_l")
        yield index, {**SEARCHED, **found, "scan": scan(*asked)}


def boundary(cells: Sequence[Settings]) -> Results:
    for index, asked in enumerate(map(_asked, cells)):
        onset, end = semantic_onset(*asked), positional_end(*asked)
        found = onset.columns("alpha_semantic_onset") | end.columns("alpha_positional_end")
        yield index, {**SEARCHED, **found, "alpha_positional_end_by": end.by}


def stability(cells: Sequence[Settings]) -> Results:
    for index, asked in enumerate(map(_asked, cells)):
        yield index, {**SEARCHED, **semantic_stable(*asked).columns("alpha_semantic_stable")}


def limit(cells: Sequence[Settings]) -> Results:
    for index, cell in enumerate(cells):
        yield index, {**SEARCHED, **omega_limit(family_of(cell)).columns("omega_limit")}


def _asked(cell: Settings) -> tuple[Diagram, float]:
    return diagram_of(*task_of(cell), LOWEST, cell["alpha_max"]), cell["alpha_max"]
