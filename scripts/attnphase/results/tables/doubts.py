"""This module finds the numbers of a study that are in doubt, and words a remedy for each kind."""

from collections.abc import Mapping

import pandas as pd

from attnphase.errors import SETTLE_ADVICE
from attnphase.model.estimate import IMPRECISE
from attnphase.results.tables.cells import Tables, setting_columns
from attnphase.theory.verdicts import is_past_replica_symmetry, is_saddle

# The tables that are searched for failed rows.
_CHECKED_TABLES = [
    "theory",
    "training",
    "histogram",
    "thresholds",
    "transitions",
    "dynamics",
    "bayes",
    "bayes_thresholds",
    "scaling_law",
]
# In these tables a row with a `reason` may still have numbers. In the others it has none.
_TABLES_WITH_ROUGH_ROWS = [
    "theory",
    "training",
    "thresholds",
    "transitions",
    "hessian",
    "excess",
    "scaling_law",
]
# `settle` does not help these: online learning is meant to stop early, and AMP seeks no minimum.
_OPTIMIZERS_WITHOUT_SETTLING = ["online", "bayes_amp"]
# For each failed status: what is said of its rows, and the remedy unless it depends on the table.
_FAILURE_TEXTS = {
    "not_converged": ("did not converge", ""),
    "diverged": (
        "diverged",
        "The risk may have no minimum at finite weights and scalars: set a `ridge`, or a "
        "`weight_norm` if the model learns a temperature. Otherwise lower the optimizer's step "
        "size, or use the optimizer `flow`, which chooses its step size itself.",
    ),
    "out_of_memory": ("ran out of memory", "docs/large_d.md explains how to run them again."),
    "failed": (
        "have a search that failed",
        "To bracket that threshold, use a finer grid of `alpha` and read theory.csv.",
    ),
    "kinked": (
        "are kinked",
        "The loss has a kink that the solver could not round off, so their numbers are rough. "
        "Write the kink with `relu`, `abs`, `clamp` or `max`.",
    ),
    "too_many_steps": ("would need too many steps", "Follow the training for a shorter time."),
}
# For each table: the remedy for rows that did not converge. For the others it is to raise `effort`.
_CONVERGENCE_REMEDIES = {
    "theory": "Raise `effort`, move α a little, or check them by training.",
    "training": "They were still moving when they stopped. Try other seeds, or a larger `dim`.",
    "scaling_law": "Extend `alpha` to larger values.",
    "histogram": "Raise `epochs`.",
}


def failures(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Return, by the name of their table, the rows that did not converge or otherwise failed."""
    checked = {name: tables[name] for name in _CHECKED_TABLES if name in tables}
    return {
        name: table[_status_columns(table).isin(list(_FAILURE_TEXTS)).any(axis=1)]
        for name, table in checked.items()
    }


def needs_settling(tables: Mapping[str, pd.DataFrame]) -> bool:
    """Return True if some run stopped short of a minimum, and `settle: true` could help it.

    It cannot help a run that was settled already, or whose fault is a large standard error.
    """
    runs = tables.get("training", pd.DataFrame(columns=["status"]))
    if "optimizer" in runs:
        runs = runs[~runs.optimizer.isin(_OPTIMIZERS_WITHOUT_SETTLING)]
    still_moving = (runs.status == "not_converged") & ~has_large_errors(runs)
    was_settled = runs.get("settle", False)
    return bool(still_moving.gt(was_settled).any())  # of booleans, a > b means a and not b


def has_large_errors(table: pd.DataFrame) -> pd.Series:
    """Return, for each row, whether it is `not_converged` and has too large a relative error.

    Too large means that the test error's standard error exceeds the fraction `IMPRECISE` of its
    value, or that `quadrature_error`, the relative error of the theory's averages, exceeds that
    fraction.
    """
    rows = table.reindex(columns=["status", "quadrature_error", "test_error", "test_error_err"])
    value = rows.test_error.astype(float)
    error = rows.test_error_err.astype(float)
    is_large = (rows.quadrature_error > IMPRECISE) | (error > IMPRECISE * value.abs())
    return (rows.status == "not_converged") & is_large


def minima_past_symmetry(tables: Tables) -> pd.DataFrame:
    """Return the rows of theory.csv whose replicon exceeds 1, so that replica symmetry fails.

    Saddles are left out, since no conclusion depends on their numbers.
    """
    theory, model = tables["theory"], tables.model
    rows = theory.to_dict("records")
    is_past = [bool(is_past_replica_symmetry(row)) and not is_saddle(row, model) for row in rows]
    return theory[is_past]


def contradicted(theory: pd.DataFrame, transitions: pd.DataFrame) -> pd.DataFrame:
    """Return the global minima of theory.csv whose branch is not the one transitions.csv implies.

    Ties between branches of equal loss are left out, and so are points beyond `alpha_max` or within
    twice the error bar of a transition. A task is skipped unless all its transitions were located,
    or it has none.
    """
    task = setting_columns(transitions, but=["alpha", "alpha_max"])
    minima = theory[theory.is_global.eq(True) & ~theory.is_tie.eq(True)]
    indices = []
    for _, changes in transitions.groupby(task, dropna=False):
        if not changes.status.isin(["found", "none"]).all():
            continue
        # These are the task's global minima, still indexed as in `theory`.
        points = minima.reset_index().merge(changes[task][:1]).set_index("index")
        # After k transitions along α, the global minimum is the branch phases[k].
        phases = [changes.branch_below.iloc[0], *changes.branch_above]
        for index, alpha, branch in points[["alpha", "branch"]].itertuples():
            is_near_transition = ((changes.alpha - alpha).abs() <= 2 * changes.alpha_err).any()
            expected = phases[(changes.alpha < alpha).sum()]
            if (
                alpha <= changes.alpha_max.min()
                and not is_near_transition
                and branch.partition(" #")[0] != expected  # "name #2" is a second curve of "name"
            ):
                indices.append(index)
    return theory.loc[indices]


def advice(tables: Tables) -> list[str]:
    """Return a message for each kind of doubt about a study's numbers, with its remedy."""
    return [*_failure_messages(tables), *_reason_messages(tables), *_theory_messages(tables)]


def _failure_messages(tables: Tables) -> list[str]:
    """Return a message for each table and failed status, which counts the rows and gives advice."""
    messages = []
    remedies = _CONVERGENCE_REMEDIES | (
        {"training": SETTLE_ADVICE} if needs_settling(tables) else {}
    )
    for name, rows in failures(tables).items():
        of_table = f"of {len(tables[name]):,} rows in {name}.csv"
        if name in ("theory", "training") and (count := has_large_errors(rows).sum()):
            messages.append(
                f"{count:,} {of_table} did not converge, because a standard error exceeds "
                f"{IMPRECISE:.0%} of its value. A few rare sentences dominate that mean, as they "
                "do under noise with heavy tails. To avoid that, use a bounded `loss` and `error`."
            )
            rows = rows[~has_large_errors(rows)]
        for status, (failure, remedy) in _FAILURE_TEXTS.items():
            if count := (_status_columns(rows) == status).any(axis=1).sum():
                remedy = remedy or remedies.get(name, "Raise `effort`.")
                messages.append(f"{count:,} {of_table} {failure}. {remedy}")
    return messages


def _reason_messages(tables: Tables) -> list[str]:
    """Return a message for each distinct text in the column `reason` of each table."""
    messages = []
    for name, rows in tables.items():
        if "reason" not in rows or name.startswith("bayes_"):  # those repeat bayes.csv's reasons
            continue
        if name == "theory":  # an absent branch is a result, and large errors have a message
            rows = rows[~rows.status.isin(["absent", "pending"]) & ~has_large_errors(rows)]
        problem = "are in doubt" if name in _TABLES_WITH_ROUGH_ROWS else "have no numbers"
        reasons = rows.reason.dropna().unique()
        messages += [f"Some rows of {name}.csv {problem}: {reason}." for reason in reasons]
    return messages


def _theory_messages(tables: Tables) -> list[str]:
    """Return messages on fixed points that were solved, but that may still mislead."""
    messages = []
    # This status occurs only for attention of extensive rank.
    if "theory" in tables and (too_narrow := (tables["theory"].status == "too_narrow").sum()):
        messages.append(
            f"Too narrow: at {too_narrow:,} points the theory's rank exceeds `student_width`, so "
            "its numbers are those of a wider student. Raise `student_width` or `ridge`."
        )
    if {"theory", "transitions"} <= tables.keys() and "is_tie" in tables["theory"]:
        for alpha in contradicted(tables["theory"], tables["transitions"]).alpha.unique():
            messages.append(
                f"At α = {alpha:g} theory.csv has another global minimum than transitions.csv. "
                "The search for transitions may have missed a narrow phase there. Trust "
                "theory.csv, and raise `effort`."
            )
    if "theory" in tables and (past := len(minima_past_symmetry(tables))):
        messages.append(
            f"Past replica symmetry: {past:,} of the theory's minima. Their replicon exceeds 1, so "
            "their numbers, and thresholds near them, are approximations. Check those by training."
        )
    return messages


def _status_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table's statuses, except that of the curvature, which does not judge the row."""
    return table.filter(regex="status$").drop(columns="curvature_status", errors="ignore")
