"""The words of a study of the attention family."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from attnphase.catalog.axes import AXES
from attnphase.catalog.axis import Axis
from attnphase.config.members import MEMBER_AXES
from attnphase.report.answer import Sentence, located, setting_names, share, training_against_theory
from attnphase.report.glossary import glossary
from attnphase.report.page import telling
from attnphase.tables.agreement import side_by_side
from attnphase.tables.cells import axes
from attnphase.tables.doubts import past_symmetry
from attnphase.tables.text import THRESHOLDS, readable

LEADING = ("members", "phase_diagram", "thresholds", "transition")


def answer(tables: Mapping[str, pd.DataFrame]) -> list[Sentence]:
    rows = tables["thresholds"]
    names, found = setting_names(rows), list[Sentence]()
    if count := rows.alpha_c.notna().sum():
        start = "In theory the best student starts to attend by meaning at "
        found.append([start, *located(rows, "alpha_c", "α_c", names), "."])
        for status, how in (("found", "a jump"), ("continuous", "continuous")):
            if some := (rows.alpha_c_status == status).sum():
                found.append([f"The change is {how}{share(some, count)}."])
    found += _lacking(rows, "alpha_c", "attend by meaning")
    if rows.alpha_l.notna().any():
        start = "That student beats the linear baseline past "
        found.append([start, *located(rows, "alpha_l", "α_l", names), "."])
    return found + _lacking(rows, "alpha_l", "beat the baseline") + training_against_theory(tables)


def _lacking(rows: pd.DataFrame, name: str, act: str) -> list[Sentence]:
    """On the settings in which a threshold has no value."""
    reasons = {
        "never": f"No amount of data makes the best student {act}",
        "beyond_range": f"Up to α = {rows.alpha_max.max():g} the best student does not {act}",
        "below_range": f"The least α that was tried makes the best student {act}",
        "unsupported": f"{THRESHOLDS[name][0]} is unknown: the student has too many columns",
        "failed": f"The search for {THRESHOLDS[name][0]} failed",
    }
    counts = {status: (rows[f"{name}_status"] == status).sum() for status in reasons}
    return [[f"{reasons[x]}{share(counts[x], len(rows))}."] for x in reasons if counts[x]]


def summary(tables: Mapping[str, pd.DataFrame]) -> tuple[str, pd.DataFrame]:
    return "Thresholds in theory, with 95% error bars", readable(tables["thresholds"])


def parts(tables: Mapping[str, pd.DataFrame], plan: Mapping[str, Any]) -> dict[str, object]:
    """A part that the study has no table for is left out."""
    widest = tables.get("training", tables["theory"])
    moved = [name for name in axes(widest) if name in AXES and _is_moved(widest, AXES[name])]
    found: dict[str, object] = {
        "glossary": _symbols(tables, [*telling(widest), *moved, "mixing", "tokens"]),
        "departures": [
            (AXES[x], [AXES[x].said(value) for value in widest[x].unique()])
            for x in moved
            if x in MEMBER_AXES and not AXES[x].headline
        ],
        "moved": moved,
        "thresholds": readable(tables["thresholds"]),
    }
    if "training" in tables:
        found["measured"] = side_by_side(tables["thresholds"], tables["thresholds_measured"])
    for name in ("random_thresholds", "best_ridge_thresholds"):
        if name in tables:
            found[name] = readable(tables[name])
    return found


def _symbols(tables: Mapping[str, pd.DataFrame], named: list[str]) -> dict[str, str]:
    """Less those that this report does not use."""
    shown = readable(tables["thresholds"]).columns
    unused = {"q", "R"} | {text for text, _ in THRESHOLDS.values() if text not in shown}
    unused |= set() if len(past_symmetry(tables["theory"])) else {"replicon"}
    return {symbol: text for symbol, text in glossary(named).items() if symbol not in unused}


def _is_moved(table: pd.DataFrame, axis: Axis) -> bool:
    usual = axis.usual()
    return usual is not None and bool((table[axis.name] != axis.columns(usual)[axis.name]).any())
