"""The tables of the theory: fixed points and thresholds."""

from collections.abc import Mapping

import pandas as pd

from attnphase.tables.cells import MODEL, TASK, with_columns

VALUES = ["q", "m", "theta", "train_loss", "test_error"]
_DETAILS = ["V", "active_rank", "residual", "quadrature_error", "nodes"]
_TRUST = ["replicon", "two_minima_share", "inner_jumps", "theta_growth", "m_growth"]
# For each branch, the branches that grow out of it, and by which overlap.
_CHILDREN = {
    "neither": {"semantic": "theta_growth", "positional": "m_growth"},
    "positional": {"mixed": "theta_growth"},
    "semantic": {"mixed": "m_growth"},
}


def theory(cells: pd.DataFrame) -> pd.DataFrame:
    errors = [f"{name}_err" for name in VALUES]
    frame = with_columns(cells, ["status", "is_global", *VALUES, *errors, *_DETAILS, *_TRUST])
    return frame.assign(is_global=_is_global(frame)).astype(
        {"active_rank": "Int64", "nodes": "Int64"}
    )


def scan(cells: pd.DataFrame) -> pd.DataFrame:
    """The fixed points that the search for thresholds met, on its first, coarser nodes."""
    done = cells[cells.status != "pending"].to_dict("records")
    rows = [{key: cell[key] for key in TASK} | point for cell in done for point in cell["scan"]]
    return pd.DataFrame(rows).reindex(columns=["alpha", *TASK, "branch", "status", *VALUES])


def thresholds(cells: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    def triple(*names: str) -> list[str]:
        return [name + suffix for name in names for suffix in ("", "_err", "_status")]

    parts = {
        "threshold": (TASK, triple("alpha_c", "alpha_l")),
        "boundary": (
            TASK,
            [*triple("alpha_semantic_onset", "alpha_positional_end"), "alpha_positional_end_by"],
        ),
        "limit": (MODEL, triple("omega_limit")),
    }
    frame = cells["threshold"][[*TASK, "alpha_max"]]
    for kind, (keys, names) in parts.items():
        found = cells.get(kind, frame[keys].drop_duplicates()).reindex(columns=keys + names)
        missing = "pending" if kind in cells else "not_requested"
        found = found.assign(
            **{n: found[n].astype(object).fillna(missing) for n in names if n.endswith("_status")}
        )
        frame = frame.merge(found, on=keys)
    return frame


def _is_global(frame: pd.DataFrame) -> pd.Series:
    """The lowest loss at each point; empty while a branch is pending.

    A branch that is unstable toward another one that exists lies above it. That decides just past
    an onset, where the two losses agree within their errors.
    """
    point = frame.groupby(["alpha", *TASK]).ngroup()
    loss = frame.train_loss.astype(float)
    for parent, children in _CHILDREN.items():
        for child, growth in children.items():
            exists = point.isin(point[(frame.branch == child) & (frame.status == "converged")])
            loss = loss.mask((frame.branch == parent) & exists & (frame[growth].astype(float) > 1))
    lowest = loss.groupby(point).rank(method="first") == 1
    return lowest.astype("boolean").mask(point.isin(point[frame.status == "pending"]))
