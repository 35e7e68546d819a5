"""report.html: one file that opens offline.

Snakemake's own report needs a second command with a fixed path, and would list every job.
"""

import json
from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from jinja2 import Environment, StrictUndefined

from attnphase.tables.agreement import agreement
from attnphase.tables.text import failures, readable

MOST_ROWS = 50  # of each table of failures; the CSV has them all
_SHOWN = [
    "alpha",
    "omega",
    "sigma",
    "ridge",
    "dim",
    "seed",
    "init",
    "branch",
    "method",
    "tokens",
    "student_rank",
]


def page(folder: Path, tables: Mapping[str, pd.DataFrame]) -> str:
    figures = json.loads((folder / "figures" / "captions.json").read_text(encoding="utf-8"))
    for figure in figures:
        figure["png"] = b64encode(
            (folder / "figures" / f"{figure['name']}.png").read_bytes()
        ).decode()
    failed = []
    for name, rows in failures(tables).items():
        why = [c for c in rows if c.endswith("status") or c in ("residual", "gradient")]
        shown = rows[[c for c in _SHOWN if c in rows] + why].head(MOST_ROWS)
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


def _cell(value: object) -> str:
    return "" if pd.isna(value) else f"{value:.4g}" if isinstance(value, float) else str(value)
