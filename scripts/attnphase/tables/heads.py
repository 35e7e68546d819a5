"""How trained heads divide the work."""

import pandas as pd

from attnphase.family.heads import APART
from attnphase.tables.cells import group_rows
from attnphase.tables.crossings import counts, wilson

ARRANGEMENTS = {"apart": "mixed", "shared": "shared"}  # with the theory's branch for each


def branch_of(runs: pd.DataFrame) -> pd.Series:
    """The theory's name for where each run ended: `shared` if all heads carry both overlaps."""
    if "split" not in runs:
        return runs.mechanism if "mechanism" in runs else runs.branch
    return runs.mechanism.mask((runs.mechanism == "mixed") & (runs.split < APART), "shared")


def arrangements(training: pd.DataFrame) -> pd.DataFrame:
    """The share of runs whose heads end apart, sharing, or without one of the two overlaps."""
    rows = []
    done = training[(training.heads > 1) & (training.status != "pending")]
    for keys, runs in group_rows(done, pooled=["seed"]):
        ended = branch_of(runs)
        chosen = {name: ended == branch for name, branch in ARRANGEMENTS.items()}
        chosen["other"] = ~ended.isin(ARRANGEMENTS.values())
        for name, among in chosen.items():
            chance = wilson(int(among.sum()), len(runs))
            split = {"split": runs.split[among].mean()}
            rows.append({**keys, "arrangement": name, **chance, **split, **counts(runs)})
    return pd.DataFrame(rows)
