"""What the Snakefile's rules ask of a study."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from attnphase.catalog.tables import TABLES
from attnphase.cells import paths
from attnphase.config.schema import Config
from attnphase.errors import InputError
from attnphase.files import PACKAGE, write_text
from attnphase.study import grids, invocation, limits, outputs, safeguards
from attnphase.study.cell_rule import CELLS, CellRule
from attnphase.study.plans import Plan, plans
from attnphase.study.provenance import resolved


@dataclass
class Study:
    """A valid config, the command that starts a job, and the plans of the gathering jobs."""

    config: Config
    workflow: Any
    launch: tuple[str, str]
    plans: dict[str, Plan]
    protected: bool = False

    @property
    def folder(self) -> str:
        return f"results/{self.config['study']}"

    @property
    def table_names(self) -> str:
        return "|".join(map(re.escape, outputs.tables(self.config)))

    def rule(self, kind: str) -> CellRule:
        return CellRule(self.config, kind)

    def tables(self) -> list[str]:
        return [f"{self.folder}/{name}" for name in outputs.tables(self.config)]

    def figures(self) -> list[str]:
        names = [figure["name"] for figure in outputs.figures(self.config)]
        return [f"{self.folder}/figures/{name}.{form}" for name in names for form in ("png", "pdf")]

    def plan(self, output: str) -> str:
        return str(self.plans[output].path)

    def table_plan(self, wildcards: Any) -> str:
        return self.plan(wildcards.table)

    def table_sources(self, wildcards: Any) -> list[str]:
        """The table's cells, and the tables that it is derived from."""
        if not self.protected:
            self.protected = True
            safeguards.protect_cells(self.workflow, bool(self.config["batch"]))
        table = TABLES[wildcards.table]
        files = [f"{self.folder}/{name}" for name in table.tables]
        for kind in grids.kinds(self.config):
            if kind in table.cells:
                cells = paths.expand(kind, grids.grid(self.config, kind))
                files += [f"{CELLS}/{path}" for path, _ in cells]
        return files

    def demand_current(self, report: str) -> None:
        """Mark as stale whatever, in the folder of `report`, was made with other settings."""
        if self.workflow.is_main_process:
            for name, plan in self.plans.items():
                plan.demand(Path(report).parent / name)

    def save_config(self) -> None:
        """At the start, for `attnphase status` to read. The report's job saves it again."""
        write_text(Path(self.folder, "config.yaml"), resolved(self.config.saved()))


def load(merged: dict[str, Any], workflow: Any) -> Study:
    """The study that Snakemake was started for. A bad config ends the run here."""
    conda = invocation.uses_conda(workflow)
    try:
        config = invocation.read_config(merged, workflow)
        limits.check_size(config)
        limits.check_data(config, invocation.on_cluster(workflow))
        if not conda:
            limits.check_torch(config)
    except InputError as error:
        sys.exit(f"attnphase: {error}")
    launch = "python" if conda else sys.executable, str(PACKAGE / "jobs" / "launch.py")
    study = Study(config, workflow, launch, plans(config))
    for plan in study.plans.values():
        plan.save()
    return study
