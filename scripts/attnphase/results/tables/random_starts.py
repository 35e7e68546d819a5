"""Where training ends from a random start."""

import math

import pandas as pd

from attnphase.model.description import Description
from attnphase.results.tables.cells import group_rows
from attnphase.results.tables.crossings import counts, crossing, wilson


def outcomes(training: pd.DataFrame, model: Description) -> pd.DataFrame:
    """The probability of each ending at each point. A failure is an ending of its own."""
    rows, column = [], model.ending
    usual = [*map(model.mechanism, model.branches), *training[column].dropna().unique()]
    for keys, runs in group_rows(_random(training), pooled=["seed", "init"]):
        tally, endings = counts(runs), runs[column].astype(object).fillna(runs.status)
        for ending in dict.fromkeys([*usual, "diverged", *endings]):
            chance = wilson(int((endings == ending).sum()), len(runs))
            rows.append({**keys, column: ending, **chance, **tally})
    return pd.DataFrame(rows)


def half_way(training: pd.DataFrame, model: Description) -> pd.DataFrame:
    """The α at which half the runs end with the order parameter.

    A student of rank one that has another direction too is still on its way.
    """
    rows = []
    for keys, runs in group_rows(_random(training), pooled=["alpha", "seed", "init"]):
        ends = runs.set_index(["alpha", "seed"]).branch.fillna("")
        found = ends.map(model.is_ordered)
        if model.rank_fields and math.prod(keys[name] for name in model.rank_fields) == 1:
            found &= ends.map(model.directions_of).map(len) == 1
        searched = {"alpha_min": runs.alpha.min(), "alpha_max": runs.alpha.max()}
        half = crossing(found - 0.5, coin=True).columns("alpha_half")
        rows.append({**keys, **half, **searched, **counts(runs)})
    return pd.DataFrame(rows)


def _random(training: pd.DataFrame) -> pd.DataFrame:
    return training[(training.init == "random") & (training.status != "pending")]
