"""Where descent's ends differ from the theory's fixed points, and where they are saddles."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from attnphase.tables.cells import group_rows, settings
from attnphase.tables.crossings import counts, crossing


def theory_gaps(training: pd.DataFrame, theory: pd.DataFrame) -> pd.DataFrame:
    """At each point and start: the mean test error against the branch that most runs ended in.

    `gap` is relative. `gap_err` is half a 95% interval, from the seeds and the quadrature.
    """
    point = settings(theory, but=["branch"])
    branches = theory.set_index([*point, "branch"]).to_dict("index")
    rows = []
    for keys, runs in group_rows(training, pooled=["seed"]):
        row = {**keys, "mechanism": None, "status": "no_numbers", "gap": np.nan, "gap_err": np.nan}
        if runs.mechanism.notna().any():
            ended = runs.mechanism.mode()[0]
            errors = runs.test_error[runs.mechanism == ended]
            branch = branches.get((*(keys[name] for name in point), ended), {"status": "absent"})
            row |= {"mechanism": ended, "status": _WITHOUT_NUMBERS.get(branch["status"])}
            if branch["status"] == "converged":
                noise = stdtrit(len(errors) - 1, 0.975) * errors.sem()
                gap = errors.mean() / branch["test_error"] - 1
                err = np.hypot(noise, 2 * branch["test_error_err"]) / branch["test_error"]
                status = "one_seed" if np.isnan(err) else "differs" if abs(gap) > err else "agrees"
                row |= {"status": status, "gap": gap, "gap_err": err}
        rows.append(row | dict(counts(runs)))
    return pd.DataFrame(rows)


_WITHOUT_NUMBERS = {"absent": "no_branch", "not_converged": "not_converged", "pending": "pending"}


def saddles(training: pd.DataFrame, cutoff: float) -> pd.DataFrame:
    """The α from which half the positional starts do not end in a minimum that is blind to meaning.

    They have found meaning, or the Hessian has a negative direction along Q*.
    """
    started = training[(training.init == "positional") & (training.status != "pending")]
    rows = []
    for keys, runs in group_rows(started, pooled=["alpha", "seed", "init"]):
        ends = runs.dropna(subset="curvature").set_index(["alpha", "seed"])
        saddle = (ends.curvature < 0) & (ends.curvature_cos_semantic > cutoff)
        lost = saddle | (ends.cos_semantic > cutoff)
        found = crossing(lost - 0.5, coin=True).columns("alpha_saddle")
        rows.append({**keys, **found, **counts(runs)})
    return pd.DataFrame(rows)
