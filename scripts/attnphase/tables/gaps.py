"""Where descent's ends differ from the theory's fixed points, and where they are saddles."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from attnphase.tables.cells import group_rows, is_family, settings
from attnphase.tables.crossings import counts, crossing
from attnphase.tables.heads import branch_of

_GAPS = ("gap", "gap_err", "loss_gap", "loss_gap_err")
WIDEST = 0.1  # half an interval; a wider one would hold zero whatever the theory said


def theory_gaps(training: pd.DataFrame, theory: pd.DataFrame) -> pd.DataFrame:
    """At each point and start: the mean test error against the branch that most runs ended in.

    `gap` is relative. `gap_err` is half a 95% interval, from the seeds and the quadrature.
    `loss_gap` is the same for the training loss.
    """
    point = settings(theory, but=["branch"])
    branches = theory.set_index([*point, "branch"]).to_dict("index")
    rows, ending = [], "mechanism" if is_family(training) else "branch"
    for keys, runs in group_rows(training, pooled=["seed"]):
        row = {**keys, ending: None, "status": "no_numbers", **dict.fromkeys(_GAPS, np.nan)}
        if branch_of(runs).notna().any():
            ended = branch_of(runs).mode()[0]
            alike = runs[branch_of(runs) == ended]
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
