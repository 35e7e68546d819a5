"""How trained heads divide the work."""

import pandas as pd

from attnphase.results.tables.cells import group_rows
from attnphase.results.tables.crossings import counts, wilson

ARRANGEMENTS = {"apart": "mixed", "shared": "shared"}  # with the theory's branch for each


def arrangements(training: pd.DataFrame) -> pd.DataFrame:
    """The share of runs whose heads end apart, sharing, or without one of the two overlaps."""
    rows = []
    done = training[(training.heads > 1) & (training.status != "pending")]
    for keys, runs in group_rows(done, pooled=["seed"]):
        ended = runs.branch
        chosen = {name: ended == branch for name, branch in ARRANGEMENTS.items()}
        chosen["other"] = ~ended.isin(ARRANGEMENTS.values())
        for name, among in chosen.items():
            chance = wilson(int(among.sum()), len(runs))
            split = {"split": runs.split[among].mean()}
            rows.append({**keys, "arrangement": name, **chance, **split, **counts(runs)})
    return pd.DataFrame(rows)
