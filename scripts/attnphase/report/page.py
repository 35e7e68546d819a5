"""report.html: one file that opens offline.

Snakemake's own report needs a second command with a fixed path, and would list every job.
"""

import json
from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from jinja2 import Environment, StrictUndefined

from attnphase.catalog.axes import AXES
from attnphase.tables.agreement import agreement
from attnphase.tables.cells import settings
from attnphase.tables.text import failures, readable

MOST_ROWS = 50  # of each table of failures; the CSV has them all


def page(folder: Path, tables: Mapping[str, pd.DataFrame]) -> str:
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
    template = environment.from_string(
        Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    )
    return template.render(
        study=folder.name,
        thresholds=readable(tables["thresholds"]),
        measured=readable(tables["thresholds_measured"]),
        random=readable(tables["random_thresholds"]) if "random_thresholds" in tables else None,
        agreement=agreement(tables["training"], tables["theory"]),
        figures=figures,
        failed=failed,
        settings=(folder / "config.yaml").read_text(encoding="utf-8"),
    )


def _telling(table: pd.DataFrame) -> list[str]:
    """The axes that tell its rows apart, and those that every figure names."""
    axes = [AXES[name] for name in settings(table) if name in AXES]
    return [axis.name for axis in axes if axis.headline or table[axis.name].nunique() > 1]


def _cell(value: object) -> str:
    return "" if pd.isna(value) else f"{value:.4g}" if isinstance(value, float) else str(value)
