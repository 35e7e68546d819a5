"""What each gathering job is to do, as an input file named by its content.

A job then never reads a config that may have been edited since. An output is current only if its
stamp shows that this very plan made it, whatever the files' dates and Snakemake's records say.
"""

import json
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypedDict

from attnphase.catalog.experiments import experiment_of
from attnphase.catalog.figures import EVERY_FIGURE, STYLES
from attnphase.catalog.tables import table_for
from attnphase.cells.fingerprint import checksum
from attnphase.cells.paths import Grid
from attnphase.cells.revisions import Code
from attnphase.config.schema import Config
from attnphase.files import PACKAGE, located, write_text
from attnphase.study import contents, grids, limits, outputs, stamps
from attnphase.study.figures import FigureEntry, chosen

CAPTIONS, REPORT = "figures/captions.json", "report.html"
FOLDER = Path(".snakemake", "attnphase")
LONG_AGO = 10**9  # 2001, as a date: a zip file holds none before 1980


class TablePlan(TypedDict):
    """All that a table depends on, also by way of other tables."""

    grids: dict[str, Grid]
    options: dict[str, Any]
    members: list[Grid]
    labels: list[str]  # of each member, or empty
    typed: dict[str, dict[str, str]]  # by axis: the spelling of a file → its name in the config


def table_plan(config: Config, name: str, code: Code | None = None) -> TablePlan:
    table, code = table_for(name, grids.kinds(config)), code or grids.todays_code(config)
    kinds = [kind for kind in table.cells if kind in grids.kinds(config, code)]
    plan = TablePlan(
        grids={kind: grids.grid(config, kind, code) for kind in kinds},
        options=json.loads(json.dumps({key: config[key] for key in table.keys})),  # as in a stamp
        members=grids.members(config, code),
        labels=[member.label for member in config["members"]],
        typed={},
    )
    for axis, text in contents.named(config):
        spelt = code.get(contents.key(axis, text), contents.UNFETCHED)
        plan["typed"].setdefault(axis, {})[spelt] = text
    for parent in table.tables:
        inherited = table_plan(config, parent, code)
        plan["grids"] |= inherited["grids"]
        plan["options"] |= inherited["options"]
    return plan


@dataclass(frozen=True)
class Plan:
    """The file of a plan. Its stem is the plan's identity."""

    path: Path
    content: Mapping[str, Any]

    def save(self) -> None:
        """Dated far back: a plan that is merely new here makes nothing stale."""
        if not self.path.exists():
            write_text(self.path, json.dumps({"plan": self.content}))
            os.utime(self.path, (LONG_AGO, LONG_AGO))

    def apart(self) -> "Plan":
        """In a folder of its own, for a plan made late: Snakemake lists each folder only once."""
        return Plan(self.path.with_suffix("") / self.path.name, self.content)

    def demand(self, output: Path) -> None:
        """Have Snakemake rebuild `output` unless this plan made it.

        It reruns a job whose input is newer than the output, and has another checksum.
        """
        if not output.exists():
            return
        if stamps.made_by(output) == self.path.stem:
            if self.path.stat().st_mtime != LONG_AGO:
                os.utime(self.path, (LONG_AGO, LONG_AGO))
            return
        now = time.time()
        if output.stat().st_mtime > now - 1:  # or from a machine whose clock is ahead
            os.utime(output, (now - 2, now - 2))
        write_text(self.path, json.dumps({"plan": self.content, "demanded": now}))


def plans(config: Config) -> dict[str, Plan]:
    """By the path, in the study's folder, of the output that each makes."""
    wide = outputs.as_targets(config)
    tables = {
        name: _plan(table_plan(wide, name), _table_code(wide, name))
        for name in outputs.tables(wide)
    }
    made_from = {name: tables[name].path.stem for name in outputs.tables(config)}
    figures = figures_plan(config, chosen(config), tables)
    saved = {"config": config.saved(), "files": contents.current(config)}
    templates = (path.read_text("utf-8") for path in sorted(PACKAGE.glob("report/*.html")))
    text = experiment_of(config).text
    code = checksum(["attnphase.jobs.gather", text]) + "".join(templates)
    shown = {"copies": contents.copies(config), "remarks": limits.remarks(config)}
    report = _plan({**saved, **shown, "text": text, "card": config.card, "tables": made_from}, code)
    return tables | {CAPTIONS: figures, REPORT: report}


def figures_plan(config: Config, figures: list[FigureEntry], others: Mapping[str, Plan]) -> Plan:
    """A style file counts by its content."""
    style = config["figure_style"]
    content = b"" if style in STYLES else located(style, "figure_style").read_bytes()
    made_from = {name: others[name].path.stem for name in outputs.tables(config)}
    look = {"style": style, "style_sha256": sha256(content).hexdigest()}
    layout = config["figure_panels"], config["figure_height"]
    code = _code("attnphase.figures.draw:", *(kind.draw for kind in EVERY_FIGURE))
    return _plan({"figures": figures, "tables": made_from, "layout": layout, **look}, code)


def mend_dates() -> None:
    """Plans from before 1980, as the first releases dated them."""
    for path in FOLDER.rglob("*.json"):
        if path.stat().st_mtime == 0:
            os.utime(path, (LONG_AGO, LONG_AGO))


def _plan(content: Mapping[str, Any], code: str) -> Plan:
    """The code that carries a plan out is part of its identity."""
    name = sha256((json.dumps(content) + code).encode()).hexdigest()
    return Plan(FOLDER / f"{name[:16]}.json", content)


def _table_code(config: Config, name: str) -> str:
    table = table_for(name, grids.kinds(config))
    own = _code("attnphase.tables.build:", table.build)
    return "".join([own, *(_table_code(config, parent) for parent in table.tables)])


@cache
def _code(*functions: str) -> str:
    return checksum(function.partition(":")[0] for function in functions)
