"""The words of a study of the attention family."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from attnphase.catalog.axes import AXES
from attnphase.catalog.axis import Axis
from attnphase.config.members import MEMBER_AXES
from attnphase.report.glossary import glossary
from attnphase.report.page import telling
from attnphase.tables.agreement import side_by_side
from attnphase.tables.cells import axes
from attnphase.tables.text import readable


def summary(tables: Mapping[str, pd.DataFrame]) -> tuple[str, pd.DataFrame]:
    return "Thresholds in theory, with 95% error bars", readable(tables["thresholds"])


def parts(tables: Mapping[str, pd.DataFrame], plan: Mapping[str, Any]) -> dict[str, object]:
    """A part that the study has no table for is left out."""
    widest = tables.get("training", tables["theory"])
    moved = [name for name in axes(widest) if name in AXES and _is_moved(widest, AXES[name])]
    found: dict[str, object] = {
        "glossary": glossary([*telling(widest), *moved, "mixing", "tokens"]),
        "departures": [AXES[x] for x in moved if x in MEMBER_AXES and not AXES[x].headline],
        "thresholds": readable(tables["thresholds"]),
    }
    if "training" in tables:
        found["measured"] = side_by_side(tables["thresholds"], tables["thresholds_measured"])
    for name in ("random_thresholds", "best_ridge_thresholds"):
        if name in tables:
            found[name] = readable(tables[name])
    return found


def _is_moved(table: pd.DataFrame, axis: Axis) -> bool:
    usual = axis.usual()
    return usual is not None and bool((table[axis.name] != axis.columns(usual)[axis.name]).any())
