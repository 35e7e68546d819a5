"""The words of a study of a shipped model, or of a user's."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from attnphase.report.answer import (
    Name,
    Sentence,
    located,
    setting_names,
    share,
    training_against_theory,
)
from attnphase.tables.cells import axes
from attnphase.tables.text import short
from attnphase.thresholds.threshold import with_error

LEADING = ("phase_diagram", "transition")


def answer(tables: Mapping[str, pd.DataFrame]) -> list[Sentence]:
    rows = tables["transitions"]
    names, found = setting_names(rows, but=("alpha",)), list[Sentence]()
    ways = {"jump": "jumps", "continuous": "passes continuously"}
    sides = ["branch_below", "branch_above", "transition"]
    for (below, above, how), own in rows.sort_values("alpha").groupby(sides, sort=False):
        start = [f"In theory the best student {ways[how]} from the branch “", Name(below), "” to “"]
        found.append([*start, Name(above), "” at ", *located(own, "alpha", "α", names), "."])
    for branch, own in rows[rows.status == "none"].groupby("branch_below"):
        reach = f"” up to α = {own.alpha_max.min():g}{share(len(own), names.nunique())}."
        found.append(["In theory the best student stays on the branch “", Name(branch), reach])
    for status in sorted(set(rows.status) - {"found", "none"}):
        found.append([f"A search for a transition has the status `{status}`."])
    return found + training_against_theory(tables)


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
