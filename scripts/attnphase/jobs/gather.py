"""The jobs that gather cells: tables, figures and the report. Each imports only what it needs."""

import json
import os
from pathlib import Path
from typing import Any

from attnphase.files import write_text
from attnphase.study import contents, stamps
from attnphase.tables.build import build, read_all


def main(job: str, plan_file: str, output: str) -> None:
    os.environ["MPLBACKEND"] = "agg"  # a notebook hands down its own, which may not load here
    plan, path = json.loads(Path(plan_file).read_text(encoding="utf-8"))["plan"], Path(output)
    {"table": table, "figures": figures, "figure": figure, "report": report}[job](plan, path)
    stamps.write(path, Path(plan_file).stem, plan if job == "table" else {})


def table(plan: Any, path: Path) -> None:
    build(path.name, plan, path.parents[1] / "cells", path.parent)


def figures(plan: Any, captions: Path) -> None:
    from attnphase.figures.draw import Layout, save_all

    tables = read_all(captions.parents[1], plan["tables"])
    save_all(plan["figures"], tables, plan["style"], captions, Layout(*plan["layout"]))


def figure(plan: Any, png: Path) -> None:
    from attnphase.figures.draw import Layout, save

    tables = read_all(png.parents[1], plan["tables"])
    save(plan["figures"][0], tables, plan["style"], png.parent, Layout(*plan["layout"]))


def report(plan: Any, path: Path) -> None:
    from attnphase.report.page import page
    from attnphase.report.summary import summary
    from attnphase.study.provenance import resolved

    folder = path.parent
    tables = read_all(folder, plan["tables"])
    write_text(folder / "config.yaml", resolved(plan["config"], plan["files"]))
    contents.keep(plan["copies"], folder)
    write_text(path, page(folder, tables, plan))
    write_text(folder / "summary.txt", summary(plan["text"], tables, str(folder), plan["remarks"]))
