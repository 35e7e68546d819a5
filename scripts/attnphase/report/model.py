"""The words of a study of a shipped model, or of a user's."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from attnphase.tables.cells import axes
from attnphase.tables.text import short
from attnphase.thresholds.threshold import with_error


def summary(tables: Mapping[str, pd.DataFrame]) -> tuple[str, pd.DataFrame]:
    return "Changes of the global minimum in theory, with 95% error bars", _changes(tables)


def parts(tables: Mapping[str, pd.DataFrame], plan: Mapping[str, Any]) -> dict[str, object]:
    fields = plan["config"]["parameters"]
    return {
        "card": plan["card"],
        "fields": {name: ", ".join(short(x, name) for x in own) for name, own in fields.items()},
        "starts": plan["config"]["init"],
        "transitions": _changes(tables),
    }


def _changes(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    rows = tables["transitions"]
    varied = [name for name in axes(rows, but=["alpha"]) if rows[name].nunique() > 1]
    shown = {name: [short(x, name) for x in rows[name]] for name in varied}
    shown["α"] = [
        f"no change up to {x.alpha_max:g}"
        if x.status == "none"
        else with_error(x.alpha, x.alpha_err, x.status)
        for x in rows[["alpha", "alpha_err", "status", "alpha_max"]].itertuples()
    ]
    sides = {"branch_below": "below", "branch_above": "above", "transition": "transition"}
    return pd.DataFrame(shown | {title: rows[name].fillna("") for name, title in sides.items()})
