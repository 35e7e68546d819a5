"""Tables for people: their values as labels, and the thresholds as text or LaTeX."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from attnphase.catalog.axes import axis_named
from attnphase.errors import UNSETTLED
from attnphase.model.summary import B2, OVERLAP
from attnphase.tables.cells import axes
from attnphase.theory.verdicts import is_past_replica_symmetry, is_saddle
from attnphase.thresholds.threshold import with_error

# As text, and as TeX.
THRESHOLDS = {
    "alpha_weak": ("weak recovery", "weak recovery"),
    "alpha_perfect": ("perfect recovery", "perfect recovery"),
    "alpha_perfect_optimal": ("perfect, at the optimum", "perfect, at the optimum"),
    "alpha_c": ("α_c", r"$\alpha_c$"),
    "alpha_l": ("α_l", r"$\alpha_l$"),
    "alpha_half": ("α_½", r"$\alpha_{1/2}$"),
    "alpha_saddle": ("saddle from", "saddle from"),
    "alpha_semantic_onset": ("semantic onset", "semantic onset"),
    "alpha_semantic_stable": ("semantic stable", "semantic stable"),
    "alpha_positional_end": ("positional end", "positional end"),
    "omega_limit": ("ω limit", r"$\omega$ limit"),
}
_FAILED = ["not_converged", "diverged", "out_of_memory", "failed", "kinked", "too_many_steps"]
_JUDGED = ["theory", "training", "histogram", "thresholds", "transitions", "dynamics", "bayes"]
_JUDGED += ["bayes_thresholds"]
_UNSETTLING = ["online", "bayes_amp"]  # one is meant to stop, and one seeks no minimum
_OWN = "curvature_status"  # it says nothing of the run
# What pandas leaves, and TeX's usual fonts would print as another sign.
_TEX = str.maketrans(
    {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {'"': r"\texttt{\char34}", "`": r"\texttt{\char18}", "'": r"\texttt{\char13}"}
)


def short(value: Any, axis: str) -> str:
    """An axis's value as a label. A matrix keeps three decimals, and a user's text stays whole."""
    if axis == "mixing":
        return re.sub(r"(\.\d{3})\d+", r"\1", value)
    if isinstance(value, str):
        return value.replace("_", " ") if axis == "method" else value
    return str(value).lower() if isinstance(value, bool | np.bool_) else f"{value:g}"


def in_words(column: str) -> str:
    known = {"train_loss": "training loss", "test_error": "test error", "theta": "θ"}
    return known.get(column) or column.replace(OVERLAP, "overlap with ", 1).replace(B2, "B² of ", 1)


def member_names(
    frame: pd.DataFrame, named: list[str], plain: str = "the plain model"
) -> pd.Series:
    """Each row by those of the axes that vary, and that it has off their defaults."""
    varied = [axis_named(name) for name in named if frame[name].nunique() > 1]
    names = []
    for row in frame.to_dict("records"):
        own = {}
        for axis in varied:
            usual = axis.usual()
            if axis.headline or not usual or row[axis.name] != axis.columns(usual)[axis.name]:
                own[axis.symbol or axis.name] = short(row[axis.name], axis.name)
        if own.get("attention", "") == own.get("teacher_attention"):
            own["both attentions"] = own.pop("attention").rpartition(":")[2]
            del own["teacher_attention"]
        names.append(", ".join(f"{key} = {value}" for key, value in own.items()) or plain)
    return pd.Series(names, index=frame.index)


def readable(frame: pd.DataFrame, latex: bool = False) -> pd.DataFrame:
    """A table of thresholds with one column for each, and ω with the axes that vary."""
    shown = {}
    for name in axes(frame):
        if name == "omega" or frame[name].nunique() > 1:
            axis = axis_named(name)
            heading = (axis.tex or name.replace("_", " ")) if latex else (axis.symbol or name)
            shown[heading] = [short(x, name) for x in frame[name]]
    for name, (text, tex) in THRESHOLDS.items():
        if f"{name}_status" in frame and (frame[f"{name}_status"] != "not_requested").any():
            shown[tex if latex else text] = [_threshold(row, name) for _, row in frame.iterrows()]
    if "runs" in frame:
        shown |= tally(frame)
    return pd.DataFrame(shown)


def _threshold(row: pd.Series, name: str) -> str:
    """An interval that is open at one end is given by its other."""
    value, status = row[name], row[f"{name}_status"]
    low, high = (row.get(f"{name}_{end}", math.nan) for end in ("low", "high"))
    if (low == 0) == (high == math.inf):
        return with_error(value, math.inf if low == 0 else row[f"{name}_err"], status)
    end = f"up to {high:.3g}" if low == 0 else f"from {low:.3g}"
    return with_error(value, math.inf, status).replace("open interval", f"open interval, {end}")


def latex(thresholds: pd.DataFrame) -> str:
    """A tabular that needs the booktabs package."""
    style = readable(thresholds, latex=True).style.hide()
    style = style.format(lambda text: text.translate(_TEX).replace("--", "-{}-"), escape="latex")
    text = style.to_latex(hrules=True, column_format="l" * len(style.columns))
    return str(text).replace("±", r"$\pm$")


def failures(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """The rows that did not converge, by table."""
    found = {}
    for name in _JUDGED:
        if name in tables:
            statuses = tables[name].filter(regex="status$").drop(columns=_OWN, errors="ignore")
            found[name] = tables[name][statuses.isin(_FAILED).any(axis=1)]
    return found


def tally(frame: pd.DataFrame) -> dict[str, list[str]]:
    pairs = zip(frame.not_converged, frame.runs, strict=True)
    return {"not converged": [f"{a} of {b}" for a, b in pairs]}


def unsettled(tables: Mapping[str, pd.DataFrame]) -> bool:
    """Whether `settle` is a remedy that some run has not had."""
    runs = tables.get("training", pd.DataFrame(columns=["status"]))
    runs = runs[~runs.optimizer.isin(_UNSETTLING)] if "optimizer" in runs else runs
    return bool((runs.status == "not_converged").gt(runs.get("settle", False)).any())


def past_symmetry(theory: pd.DataFrame) -> pd.DataFrame:
    """The fixed points past replica symmetry, less the saddles, which nothing rests on."""
    rows = theory.to_dict("records")
    return theory[[bool(is_past_replica_symmetry(x)) and not is_saddle(x) for x in rows]]


def advice(tables: Mapping[str, pd.DataFrame]) -> list[str]:
    """On the numbers that are in doubt."""
    lines = [UNSETTLED] if unsettled(tables) else []
    if "training" in tables and (starved := (tables["training"].status == "out_of_memory").sum()):
        lines.append(f"{starved:,} of those ran out of memory: see docs/large_d.md to rerun them.")
    for name, called in (
        ("dynamics", "the theory of descent"),
        ("bayes", "the Bayes-optimal line"),
    ):
        if name in tables and (tables[name].status == "not_converged").any():
            lines.append(f"Where {called} did not converge, raise `effort`.")
    for name in [x for x in tables if "reason" in tables[x] and not x.startswith("bayes_")]:
        reasons = tables[name].reason.dropna().unique()
        lines += [f"Some rows of {name}.csv have no numbers: {reason}." for reason in reasons]
    if "theory" in tables and (kinked := (tables["theory"].status == "kinked").sum()):
        lines.append(
            f"Kinked: {kinked:,} of the theory's fixed points. The loss has a kink, on which the "
            "inner problem is solved only roughly. Round the kink off, or check them by training."
        )
    if "theory" in tables and (narrow := (tables["theory"].status == "too_narrow").sum()):
        lines.append(
            f"Too narrow: at {narrow:,} points the theory's rank exceeds `student_width`, so its "
            "numbers are those of a wider student. Raise the width, or the ridge."
        )
    if "theory" in tables and (past := len(past_symmetry(tables["theory"]))):
        lines.append(
            f"Past replica symmetry: {past:,} of the theory's minima. Their replicon exceeds 1, so "
            "their numbers, and thresholds near them, are approximations. Check those by training."
        )
    return lines
