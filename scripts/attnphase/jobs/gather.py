"""The jobs that gather cells: tables, figures and the report."""

import json
from pathlib import Path

from attnphase.files import write_text
from attnphase.tables.build import build, read_all


def main(job: str, plan_file: str, output: str) -> None:
    """Each job imports only what it needs."""
    plan, path = json.loads(Path(plan_file).read_text(encoding="utf-8")), Path(output)
    folder = path.parent
    if job == "table":
        build(path.name, plan, folder.parent / "cells", folder)
    elif job == "figures":
        from attnphase.figures.draw import draw_all

        draw_all(plan["figures"], read_all(folder.parent, plan["tables"]), path)
    else:
        from attnphase.report.page import page
        from attnphase.study.provenance import resolved
        from attnphase.tables.text import summary

        tables = read_all(folder, plan["tables"])
        write_text(folder / "config.yaml", resolved(plan["config"]))
        write_text(path, page(folder, tables))
        write_text(folder / "summary.txt", summary(tables, str(folder)))
