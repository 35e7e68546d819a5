"""What each gathering job is to do, as an input file named by its content.

A job then never reads a config that may have been edited since. The files live in .snakemake/: if
Snakemake's records are deleted they are made anew, and what was built from them is rebuilt.
"""

import json
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from attnphase.config.schema import Config
from attnphase.files import PACKAGE, write_text
from attnphase.study import grids, outputs


def save_plans(config: Config) -> dict[str, str]:
    """The path of the plan for each table, for `figures` and for `report`."""
    tables = outputs.tables(config)
    return {name: _save(table_plan(config, name), "tables") for name in tables} | {
        "figures": _save({"figures": outputs.figures(config), "tables": tables}, "figures"),
        "report": _save({"config": config.model_dump(), "tables": tables}, "."),
    }


def table_plan(config: Config, table: str) -> dict[str, Any]:
    """All that a table's job needs to know."""
    sources = outputs.TABLES[table]
    kinds = [kind for kind in sources.cells if kind in grids.kinds(config)]
    options = {key: getattr(config, key) for key in sources.keys}
    return {"grids": {kind: grids.grid(config, kind) for kind in kinds}, **options}


def _save(plan: dict[str, Any], folder: str) -> str:
    text = json.dumps(plan)
    name = sha256(text.encode() + _source(folder)).hexdigest()[:16]
    path = Path(".snakemake", "attnphase", f"{name}.json").absolute()
    if not path.exists():
        write_text(path, text)
    return str(path)


@cache
def _source(folder: str) -> bytes:
    """The code that carries a plan out is part of it."""
    files = sorted(p for p in (PACKAGE / folder).rglob("*") if p.suffix in (".py", ".html"))
    return b"".join(path.read_bytes() for path in files)
