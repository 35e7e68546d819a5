"""Where training ends from a random start."""

import numpy as np
import pandas as pd

from attnphase.tables.cells import RUN, TASK, group_rows
from attnphase.tables.crossings import counts, crossing

MECHANISMS = ("positional", "semantic", "mixed", "neither")


def wilson(hits: int, runs: int, z: float = 1.96) -> tuple[float, float]:
    """Wilson's 95% interval for a probability."""
    centre = (hits + z * z / 2) / (runs + z * z)
    half = z * np.sqrt(hits * (runs - hits) / runs + z * z / 4) / (runs + z * z)
    return max(0.0, centre - half), min(1.0, centre + half)


def outcomes(training: pd.DataFrame) -> pd.DataFrame:
    """The probability of each ending at each point. A divergence is an ending of its own."""
    rows = []
    for keys, runs in group_rows(_random(training), ["alpha", *TASK, *RUN]):
        tally, endings = counts(runs), runs.mechanism.astype(object).fillna("diverged")
        for ending in (*MECHANISMS, "diverged"):
            hits = int((endings == ending).sum())
            low, high = wilson(hits, len(runs))
            chance = {"probability": hits / len(runs), "low": low, "high": high}
            rows.append({**keys, "mechanism": ending, **chance, **tally})
    return pd.DataFrame(rows)


def half_way(training: pd.DataFrame) -> pd.DataFrame:
    """The α at which half the runs end semantic; above rank one, `mixed` counts too."""
    rows = []
    for keys, runs in group_rows(_random(training), TASK + RUN):
        goal = ["semantic", "mixed"] if keys["student_rank"] > 1 else ["semantic"]
        found = runs.set_index(["alpha", "seed"]).mechanism.isin(goal)
        searched = {"alpha_min": runs.alpha.min(), "alpha_max": runs.alpha.max()}
        rows.append({**keys, **crossing("alpha_half", found - 0.5), **searched, **counts(runs)})
    return pd.DataFrame(rows)


def _random(training: pd.DataFrame) -> pd.DataFrame:
    return training[(training.init == "random") & (training.status != "pending")]
