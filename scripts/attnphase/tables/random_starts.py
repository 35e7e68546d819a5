"""Where training ends from a random start."""

from functools import cache

import pandas as pd
from scipy.stats import binomtest

from attnphase.tables.cells import group_rows
from attnphase.tables.crossings import counts, crossing

MECHANISMS = ("positional", "semantic", "mixed", "neither")


def outcomes(training: pd.DataFrame) -> pd.DataFrame:
    """The probability of each ending at each point. A failure is an ending of its own."""
    rows = []
    for keys, runs in group_rows(_random(training), pooled=["seed", "init"]):
        tally, endings = counts(runs), runs.mechanism.astype(object).fillna(runs.status)
        for ending in dict.fromkeys([*MECHANISMS, "diverged", *endings]):
            hits = int((endings == ending).sum())
            low, high = _interval(hits, len(runs))
            chance = {"probability": hits / len(runs), "low": low, "high": high}
            rows.append({**keys, "mechanism": ending, **chance, **tally})
    return pd.DataFrame(rows)


def half_way(training: pd.DataFrame) -> pd.DataFrame:
    """The α at which half the runs end semantic; above rank one, `mixed` counts too."""
    rows = []
    for keys, runs in group_rows(_random(training), pooled=["alpha", "seed", "init"]):
        goal = ["semantic", "mixed"] if keys["student_rank"] > 1 else ["semantic"]
        found = runs.set_index(["alpha", "seed"]).mechanism.isin(goal)
        searched = {"alpha_min": runs.alpha.min(), "alpha_max": runs.alpha.max()}
        half = crossing(found - 0.5, coin=True).columns("alpha_half")
        rows.append({**keys, **half, **searched, **counts(runs)})
    return pd.DataFrame(rows)


@cache
def _interval(hits: int, runs: int) -> tuple[float, float]:
    return tuple(binomtest(hits, runs).proportion_ci(0.95, method="wilson"))


def _random(training: pd.DataFrame) -> pd.DataFrame:
    return training[(training.init == "random") & (training.status != "pending")]
