"""The jobs that gather cells: tables, figures and the report. Each imports only what it needs."""

import json
import os
from pathlib import Path
from typing import Any

from attnphase.files import write_text
from attnphase.model.description import Description
from attnphase.results.tables.build import build, read_all
from attnphase.results.tables.cells import Tables
from attnphase.study import contents, provenance, stamps
from attnphase.study.plans import Plan


def main(job: str, plan_file: str, output: str) -> None:
    os.environ["MPLBACKEND"] = "agg"  # a notebook hands down its own, which may not load here
    (identity, plan), path = Plan(**json.loads(Path(plan_file).read_bytes())), Path(output)
    {"table": table, "figures": figures, "figure": figure, "report": report}[job](plan, path)
    stamps.write(path, identity, _portable(plan) if job == "table" else {})


def _portable(plan: Any) -> dict[str, Any]:
    """Leave out where the files lie on this machine, so that a study can be moved or published."""
    return {key: x for key, x in plan.items() if key != "files"}


def table(plan: Any, path: Path) -> None:
    build(path.name, plan, path.parents[1] / "cells", path.parent)


def figures(plan: Any, captions: Path) -> None:
    from attnphase.results.figures.draw import Arrangement, save_all

    tables = _tables(plan, captions.parents[1])
    save_all(plan["figures"], tables, plan["style"], captions, Arrangement(*plan["layout"]))


def figure(plan: Any, png: Path) -> None:
    from attnphase.results.figures.draw import Arrangement, save

    tables = _tables(plan, png.parents[1])
    save(plan["figures"][0], tables, plan["style"], png.parent, Arrangement(*plan["layout"]))


def report(plan: Any, path: Path) -> None:
    from attnphase.results.report.page import page
    from attnphase.results.report.summary import summary

    folder, tables = path.parent, _tables(plan, path.parent)
    write_text(folder / "config.yaml", provenance.resolved(plan["record"]))
    contents.keep(plan["copies"], folder)
    write_text(path, page(folder, tables, plan))
    write_text(folder / "summary.txt", summary(plan["text"], tables, str(folder), plan["remarks"]))


def _tables(plan: Any, folder: Path) -> Tables:
    return Tables(read_all(folder, plan["tables"]), Description(**plan["model"]))
