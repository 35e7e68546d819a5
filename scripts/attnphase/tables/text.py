"""Tables for people: the thresholds as text or LaTeX, and the summary of a run."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from attnphase.catalog.axes import AXES
from attnphase.tables.cells import settings
from attnphase.thresholds.rows import with_error

# As text, and as TeX.
THRESHOLDS = {
    "alpha_c": ("α_c", r"$\alpha_c$"),
    "alpha_l": ("α_l", r"$\alpha_l$"),
    "alpha_half": ("α_½", r"$\alpha_{1/2}$"),
    "alpha_saddle": ("saddle from", "saddle from"),
    "alpha_semantic_onset": ("semantic onset", "semantic onset"),
    "alpha_semantic_stable": ("semantic stable", "semantic stable"),
    "alpha_positional_end": ("positional end", "positional end"),
    "omega_limit": ("ω limit", r"$\omega$ limit"),
}
_FAILED = ["not_converged", "diverged", "out_of_memory", "failed"]
_OWN = "curvature_status"  # it says nothing of the run
_HISTOGRAM = {
    "accuracy": 4,
    "accuracy_unfrozen": 4,
    "distance_trained": 1,
    "distance_unfrozen": 2,
    "semantic_score": 3,
}


def short(value: Any, axis: str) -> str:
    """An axis's value as a label. A matrix keeps three decimals, and a user's text stays whole."""
    if axis == "mixing":
        return re.sub(r"(\.\d{3})\d+", r"\1", value)
    if isinstance(value, str):
        return value.replace("_", " ") if axis == "method" else value
    return str(value).lower() if AXES[axis].parser.type is bool else f"{value:g}"


def member_names(frame: pd.DataFrame, axes: list[str], plain: str = "the plain model") -> pd.Series:
    """Each row by those of the axes that vary, and that it has off their defaults."""
    varied = [AXES[name] for name in axes if frame[name].nunique() > 1]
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
    for name in settings(frame):
        if name in AXES and (name == "omega" or frame[name].nunique() > 1):
            axis = AXES[name]
            heading = (axis.tex or name.replace("_", " ")) if latex else (axis.symbol or name)
            shown[heading] = [short(x, name) for x in frame[name]]
    for name, (text, tex) in THRESHOLDS.items():
        if f"{name}_status" in frame and (frame[f"{name}_status"] != "not_requested").any():
            parts = frame[[name, f"{name}_err", f"{name}_status"]].itertuples(index=False)
            shown[tex if latex else text] = [with_error(*row) for row in parts]
    if "runs" in frame:
        shown |= _tally(frame)
    return pd.DataFrame(shown)


def latex(thresholds: pd.DataFrame) -> str:
    """A tabular that needs the booktabs package."""
    style = readable(thresholds, latex=True).style.hide().format(escape="latex")
    text = style.to_latex(hrules=True, column_format="l" * len(style.columns))
    return str(text).replace("±", r"$\pm$")


def failures(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """The rows that did not converge, by table."""
    found = {}
    for name in ("theory", "training", "histogram", "thresholds"):
        if name in tables:
            statuses = tables[name].filter(regex="status$").drop(columns=_OWN, errors="ignore")
            found[name] = tables[name][statuses.isin(_FAILED).any(axis=1)]
    return found


def histogram(summary: pd.DataFrame) -> pd.DataFrame:
    """Means and standard deviations over the seeds."""
    varied = [x for x in settings(summary) if x == "solution" or summary[x].nunique() > 1]
    shown = {name: summary[name] for name in varied}
    for name, digits in _HISTOGRAM.items():
        pairs = zip(summary[name], summary[f"{name}_std"], strict=True)
        texts = [f"{mean:.{digits}f} ± {std:.{digits}f}" for mean, std in pairs]
        shown[name.replace("_", " ")] = [text.removesuffix(" ± nan") for text in texts]
    return pd.DataFrame(shown | _tally(summary))


def _tally(frame: pd.DataFrame) -> dict[str, list[str]]:
    pairs = zip(frame.not_converged, frame.runs, strict=True)
    return {"not converged": [f"{a} of {b}" for a, b in pairs]}


def summary(tables: Mapping[str, pd.DataFrame], folder: str) -> str:
    failed = [
        f"{len(rows):,} of {len(tables[name]):,} in {name}.csv"
        for name, rows in failures(tables).items()
    ]
    advice = ""
    if "training" in tables and (starved := (tables["training"].status == "out_of_memory").sum()):
        advice = f"{starved:,} of those ran out of memory: see docs/large_d.md to rerun them.\n"
    if "histogram" in tables:
        heading, table = "Means and standard deviations", histogram(tables["histogram_summary"])
    else:
        heading, table = "Thresholds in theory, with 95% error bars", readable(tables["thresholds"])
    return (
        f"\n{heading}:\n{table.to_string(index=False)}\n\n"
        f"Not converged: {', '.join(failed)}.\n{advice}"
        f"Tables and figures are in {folder}/. Start with {folder}/report.html.\n"
    )
