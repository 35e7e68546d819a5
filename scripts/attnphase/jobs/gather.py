"""The jobs that gather cells: tables, figures, the report and the saved config."""

import json
from pathlib import Path

from attnphase.files import write_text


def main(job: str, plan_file: str, output: str) -> None:
    """Each job imports only what it needs."""
    plan, path = json.loads(Path(plan_file).read_text(encoding="utf-8")), Path(output)
    if job == "config":
        from attnphase.study.provenance import resolved

        write_text(path, resolved(plan["config"]))
        return
    from attnphase.tables.build import build, read_all

    folder = path.parent
    if job == "table":
        build(path.name, plan, folder.parent / "cells", folder)
    elif job == "figures":
        from attnphase.figures.draw import draw_all

        draw_all(plan["figures"], read_all(folder.parent, plan["tables"]), path)
    else:
        from attnphase.report.page import page
        from attnphase.tables.text import summary

        tables = read_all(folder, plan["tables"])
        write_text(path, page(folder, tables))
        write_text(folder / "summary.txt", summary(tables, str(folder)))
