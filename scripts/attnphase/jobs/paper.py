"""The cells that locate the lines of the paper's phase diagram, for one member of the family."""

from collections.abc import Iterator, Sequence

from attnphase.family.theory.system import system_of
from attnphase.family.thresholds.boundaries import positional_end, semantic_onset, semantic_stable
from attnphase.family.thresholds.critical import alpha_c_and_l
from attnphase.family.thresholds.limit import omega_limit
from attnphase.jobs.settings import Results, Settings, family_of, task_of
from attnphase.thresholds.landscape import Landscape

SEARCHED = {"status": "searched"}


def threshold(cells: Sequence[Settings]) -> Results:
    for index, land in enumerate(_landscapes(cells)):
        alpha_c, alpha_l = alpha_c_and_l(land)
        # What the search met on its way fills in the figures' curves between the grid's α.
        scan = land.scan([alpha_c.value, alpha_l.value])
        found = alpha_c.columns("alpha_c") | alpha_l.columns("alpha_l")
        yield index, {**SEARCHED, **found, "scan": scan}


def boundary(cells: Sequence[Settings]) -> Results:
    for index, land in enumerate(_landscapes(cells)):
        onset, end = semantic_onset(land), positional_end(land.afresh())
        found = onset.columns("alpha_semantic_onset") | end.columns("alpha_positional_end")
        yield index, {**SEARCHED, **found, "alpha_positional_end_by": end.by}


def stability(cells: Sequence[Settings]) -> Results:
    for index, land in enumerate(_landscapes(cells)):
        yield index, {**SEARCHED, **semantic_stable(land).columns("alpha_semantic_stable")}


def limit(cells: Sequence[Settings]) -> Results:
    for index, cell in enumerate(cells):
        yield index, {**SEARCHED, **omega_limit(family_of(cell)).columns("omega_limit")}


def _landscapes(cells: Sequence[Settings]) -> Iterator[Landscape]:
    return (Landscape(system_of(*task_of(cell)), cell["alpha_max"]) for cell in cells)
