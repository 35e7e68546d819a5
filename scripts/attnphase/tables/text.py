"""Tables for people: the thresholds as text or LaTeX, and the summary of a run."""

import math
import re
from collections.abc import Mapping

import pandas as pd

from attnphase.catalog.axes import AXES
from attnphase.tables.cells import settings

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


def with_error(value: float, error: float, status: str) -> str:
    """`1.2509 ± 0.0009`, with the error rounded up to one digit; or the reason for no value."""
    if pd.isna(value):
        return status.replace("_", " ")
    text = f"{value:.3f}"
    if error == math.inf:
        text += " (open interval)"
    elif error > 0:
        digits = max(0, -math.floor(math.log10(error)))
        text = f"{value:.{digits}f} ± {math.ceil(error * 10**digits) / 10**digits:.{digits}f}"
    return text if status == "found" else f"{text} ({status})"


def short(value: str | float) -> str:
    """An axis's value as a label. A matrix keeps three decimals."""
    if isinstance(value, str):
        return re.sub(r"(\.\d{3})\d+", r"\1", value) if value[0] == "[" else value.replace("_", " ")
    return f"{value:g}"


def readable(frame: pd.DataFrame, latex: bool = False) -> pd.DataFrame:
    """A table of thresholds with one column for each, and ω with the axes that vary."""
    shown = {}
    for name in settings(frame):
        if name in AXES and (name == "omega" or frame[name].nunique() > 1):
            axis = AXES[name]
            heading = (axis.tex or name.replace("_", " ")) if latex else (axis.symbol or name)
            shown[heading] = [short(x) for x in frame[name]]
    for name, (text, tex) in THRESHOLDS.items():
        if f"{name}_status" in frame and (frame[f"{name}_status"] != "not_requested").any():
            parts = frame[[name, f"{name}_err", f"{name}_status"]].itertuples(index=False)
            shown[tex if latex else text] = [with_error(*row) for row in parts]
    if "not_converged" in frame:
        shown["not converged"] = [
            f"{a} of {b}" for a, b in zip(frame.not_converged, frame.runs, strict=True)
        ]
    return pd.DataFrame(shown)


def latex(thresholds: pd.DataFrame) -> str:
    """A tabular that needs the booktabs package."""
    table = readable(thresholds, latex=True).map(lambda text: text.replace("±", r"$\pm$"))
    return str(table.style.hide().to_latex(hrules=True, column_format="l" * table.shape[1]))


def failures(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """The rows that did not converge, by table."""
    theory, training, thresholds = (tables[name] for name in ("theory", "training", "thresholds"))
    return {
        "theory": theory[theory.status == "not_converged"],
        "training": training[training.status.isin(["not_converged", "diverged", "out_of_memory"])],
        "thresholds": thresholds[(thresholds.filter(like="_status") == "failed").any(axis=1)],
    }


def summary(tables: Mapping[str, pd.DataFrame], folder: str) -> str:
    failed = [
        f"{len(rows):,} of {len(tables[name]):,} in {name}.csv"
        for name, rows in failures(tables).items()
    ]
    advice = ""
    if starved := (tables["training"].status == "out_of_memory").sum():
        advice = f"{starved:,} of those ran out of memory: see docs/outputs.md to rerun them.\n"
    return (
        "\nThresholds in theory, with 95% error bars:\n"
        f"{readable(tables['thresholds']).to_string(index=False)}\n\n"
        f"Not converged: {', '.join(failed)}.\n{advice}"
        f"Tables and figures are in {folder}/. Start with {folder}/report.html.\n"
    )
