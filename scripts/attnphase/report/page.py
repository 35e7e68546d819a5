"""report.html: one file that opens offline.

Snakemake's own report needs a second command with a fixed path, and would list every job.
"""

import json
import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from importlib.util import decode_source
from pathlib import Path

import pandas as pd
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup, escape

from attnphase.catalog.axes import AXES
from attnphase.catalog.axis import Axis
from attnphase.config.members import MEMBER_AXES
from attnphase.errors import UNSETTLED
from attnphase.report.glossary import glossary
from attnphase.study.contents import COPIES, Copy
from attnphase.tables.agreement import agreement, side_by_side
from attnphase.tables.cells import settings
from attnphase.tables.text import advice, failures, histogram, past_symmetry, readable, unsettled

MOST_ROWS = 50  # of each table of failures; the CSV has them all


def page(
    folder: Path,
    tables: Mapping[str, pd.DataFrame],
    copies: Sequence[Copy] = (),
    remarks: Sequence[str] = (),
) -> str:
    figures = json.loads((folder / "figures" / "captions.json").read_text(encoding="utf-8"))
    for figure in figures:
        figure["png"] = b64encode(
            (folder / "figures" / f"{figure['name']}.png").read_bytes()
        ).decode()
    failed = []
    for name, rows in failures(tables).items():
        why = [c for c in rows if c.endswith("status") or c in ("residual", "gradient")]
        shown = rows[_telling(tables[name]) + why].head(MOST_ROWS)
        failed.append({"name": name, "count": len(rows), "of": len(tables[name]), "rows": shown})
    environment = Environment(autoescape=True, undefined=StrictUndefined)
    environment.filters["cell"] = _cell
    environment.filters["symbols"] = _symbols
    template = environment.from_string(
        Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    )
    parts = _histogram(tables) if "histogram" in tables else _solvable(tables)
    return template.render(
        study=folder.name,
        figures=figures,
        failed=failed,
        remedy=UNSETTLED if unsettled(tables) else "",
        doubts=[*advice(tables), *remarks],
        code=[_shown(copy) for copy in copies],
        settings=(folder / "config.yaml").read_text(encoding="utf-8"),
        **parts,
    )


def _shown(copy: Copy) -> dict[str, object]:
    files = {name: decode_source(text.encode("latin-1")) for name, text in copy["files"].items()}
    return {**copy, "files": files, "folder": f"{COPIES}/{copy['spelling']}"}


def _histogram(tables: Mapping[str, pd.DataFrame]) -> dict[str, object]:
    return {"histogram": histogram(tables["histogram_summary"])}


def _solvable(tables: Mapping[str, pd.DataFrame]) -> dict[str, object]:
    """A part that the study has no table for is left out."""
    theory, past = tables["theory"], past_symmetry(tables["theory"])
    widest = tables.get("training", theory)
    moved = [a.name for a in AXES.values() if a.name in widest and _is_moved(widest, a)]
    parts: dict[str, object] = {
        "glossary": glossary([*_telling(widest), *moved, "mixing"]),
        "departures": [
            AXES[name] for name in moved if name in MEMBER_AXES and not AXES[name].headline
        ],
        "thresholds": readable(tables["thresholds"]),
        "past": past[[*_telling(theory), "is_global", "replicon"]].head(MOST_ROWS),
    }
    if "training" in tables:
        parts["measured"] = side_by_side(tables["thresholds"], tables["thresholds_measured"])
        parts["agreement"] = agreement(tables["training"], tables["theory"])
    for name in ("random_thresholds", "best_ridge_thresholds"):
        if name in tables:
            parts[name] = readable(tables[name])
    return parts


def _is_moved(table: pd.DataFrame, axis: Axis) -> bool:
    usual = axis.usual()
    return usual is not None and bool((table[axis.name] != axis.columns(usual)[axis.name]).any())


def _telling(table: pd.DataFrame) -> list[str]:
    """The axes that tell its rows apart, and those that every figure names."""
    axes = [AXES[name] for name in settings(table) if name in AXES]
    return [
        axis.name
        for axis in axes
        if axis.headline or axis.name in ("solution", "seed") or table[axis.name].nunique() > 1
    ]


def _symbols(text: str) -> Markup:
    """α_c with its subscript, and a `key` as code."""
    marked = re.sub(r"α_(.)", r"α<sub>\1</sub>", str(escape(text)))
    return Markup(re.sub(r"`(\w+)`", r"<code>\1</code>", marked))


def _cell(value: object) -> str:
    return "" if pd.isna(value) else f"{value:.4g}" if isinstance(value, float) else str(value)
