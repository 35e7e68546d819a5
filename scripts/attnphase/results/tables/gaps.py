"""Where descent's ends differ from the theory's fixed points, and where they are saddles."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from attnphase.model.description import Description
from attnphase.results.tables.cells import group_rows, settings
from attnphase.results.tables.crossings import counts, crossing

_GAPS = ("gap", "gap_err", "loss_gap", "loss_gap_err")
WIDEST = 0.1  # half an interval; a wider one would hold zero whatever the theory said


def theory_gaps(training: pd.DataFrame, theory: pd.DataFrame, model: Description) -> pd.DataFrame:
    """At each point and start: the mean test error against the branch that most runs ended in.

    `gap` is relative. `gap_err` is half a 95% interval, from the seeds and the quadrature.
    `loss_gap` is the same for the training loss.
    """
    point = settings(theory, but=["branch", "effort"])
    branches = theory.set_index([*point, "branch"]).to_dict("index")
    rows, ending = [], model.ending
    for keys, runs in group_rows(training, pooled=["seed"]):
        row = {**keys, ending: None, "status": "no_numbers", **dict.fromkeys(_GAPS, np.nan)}
        if runs.branch.notna().any():
            ended = runs.branch.mode()[0]
            alike = runs[runs.branch == ended]
            errors = alike.test_error
            branch = branches.get((*(keys[name] for name in point), ended), {"status": "absent"})
            row |= {
                ending: ended,
                "status": "no_branch" if branch["status"] == "absent" else branch["status"],
            }
            if branch["status"] == "converged":
                gap, err = _gap(errors, branch["test_error"], branch["test_error_err"])
                loss = _gap(alike.train_loss, branch["train_loss"], branch["train_loss_err"])
                status = _verdict(gap, err, bool((alike.status == "converged").all()))
                row |= {"status": status, **dict(zip(_GAPS, (gap, err, *loss), strict=True))}
        rows.append(row | dict(counts(runs)))
    return pd.DataFrame(rows)


def _verdict(gap: float, err: float, converged: bool) -> str:
    if np.isnan(err):
        return "one_seed"
    if abs(gap) > err:
        return "differs"
    return "agrees" if converged and err <= WIDEST else "inconclusive"


def _gap(values: pd.Series, theory: float, theory_err: float) -> tuple[float, float]:
    noise = stdtrit(len(values) - 1, 0.975) * values.sem()
    return values.mean() / theory - 1, np.hypot(noise, 2 * theory_err) / abs(theory)


def saddles(training: pd.DataFrame, cutoff: float, model: Description) -> pd.DataFrame:
    """The α from which half the starts without the order parameter end in no minimum without it.

    They have found it, or the Hessian has a negative direction along it.
    """
    started = training[training.init.isin(model.sides()[0]) & (training.status != "pending")]
    rows = []
    for keys, runs in group_rows(started, pooled=["alpha", "seed", "init"]):
        ends = runs.dropna(subset="curvature").set_index(["alpha", "seed"])
        saddle = (ends.curvature < 0) & (ends[f"curvature_cos_{model.ordered[0]}"] > cutoff)
        lost = (saddle | ends.branch.map(model.is_ordered)).groupby(["alpha", "seed"]).all()
        found = crossing(lost - 0.5, coin=True).columns("alpha_saddle")
        rows.append({**keys, **found, **counts(runs)})
    return pd.DataFrame(rows)
