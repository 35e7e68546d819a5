"""Where training ends from a random start."""

import pandas as pd

from attnphase.tables.cells import group_rows, is_family
from attnphase.tables.crossings import counts, crossing, wilson

MECHANISMS = ("positional", "semantic", "mixed", "neither")


def outcomes(training: pd.DataFrame) -> pd.DataFrame:
    """The probability of each ending at each point. A failure is an ending of its own."""
    rows, column = [], "mechanism" if is_family(training) else "branch"
    usual = MECHANISMS if is_family(training) else training.branch.dropna().unique()
    for keys, runs in group_rows(_random(training), pooled=["seed", "init"]):
        tally, endings = counts(runs), runs[column].astype(object).fillna(runs.status)
        for ending in dict.fromkeys([*usual, "diverged", *endings]):
            chance = wilson(int((endings == ending).sum()), len(runs))
            rows.append({**keys, column: ending, **chance, **tally})
    return pd.DataFrame(rows)


def half_way(training: pd.DataFrame) -> pd.DataFrame:
    """The α at which half the runs end semantic; with more columns than one, `mixed` counts too."""
    rows = []
    for keys, runs in group_rows(_random(training), pooled=["alpha", "seed", "init"]):
        goal = ["semantic", "mixed"] if keys["student_rank"] * keys["heads"] > 1 else ["semantic"]
        found = runs.set_index(["alpha", "seed"]).mechanism.isin(goal)
        searched = {"alpha_min": runs.alpha.min(), "alpha_max": runs.alpha.max()}
        half = crossing(found - 0.5, coin=True).columns("alpha_half")
        rows.append({**keys, **half, **searched, **counts(runs)})
    return pd.DataFrame(rows)


def _random(training: pd.DataFrame) -> pd.DataFrame:
    return training[(training.init == "random") & (training.status != "pending")]
