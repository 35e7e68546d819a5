"""What the Snakefile's rules ask of a study."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from attnphase.catalog import costs
from attnphase.catalog.axes import AXES
from attnphase.catalog.figures import FIGURES, FORMS
from attnphase.catalog.tables import table_for
from attnphase.config.schema import Config
from attnphase.errors import InputError
from attnphase.files import PACKAGE, WORKFLOW, write_text
from attnphase.inputs import vocabularies
from attnphase.study import (
    combinations,
    contents,
    figures,
    grids,
    invocation,
    limits,
    models,
    outputs,
    safeguards,
    stamps,
    versions,
)
from attnphase.study.cell_rule import CELLS, CellRule
from attnphase.study.figures import FigureEntry
from attnphase.study.plans import CAPTIONS, REPORT, Plan, figures_plan, mend_dates, plans
from attnphase.study.provenance import resolved
from attnphase.waiting import PATIENCE, duration


@dataclass
class Study:
    """A valid config, the command that starts a job, and the plans of the gathering jobs.

    A vocabulary that is still to be fetched leaves `dim` and the plans open until it is there.
    """

    config: Config
    workflow: Any
    launch: tuple[str, str]
    plans: dict[str, Plan] = field(default_factory=dict)
    wait_for: Callable[[str], object] | None = None  # the checkpoint that fetches a model
    report: Path | None = None
    protected: bool = False
    announced: bool = False

    @property
    def unfetched(self) -> list[str]:
        models = filter(vocabularies.is_model, self.config["vocabulary"])
        return [model for model in models if not vocabularies.locate(model).exists()]

    @property
    def fetched_table(self) -> str:
        return _fixed(vocabularies.FETCHED / "{model}.npy")

    @property
    def folder(self) -> str:
        return f"results/{self.config['study']}"

    @property
    def table_names(self) -> str:
        return "|".join(map(re.escape, outputs.tables(outputs.as_targets(self.config))))

    @property
    def other_figures(self) -> str:
        """The names that begin with a kind of figure, less those of the study's own figures."""
        own = "".join(f"(?!{re.escape(x['name'])}\\.[a-z]+$)" for x in figures.chosen(self.config))
        axes = "|".join([*AXES, *self.config["parameters"]])
        return f"{own}(?:{'|'.join(FIGURES)})(?:_(?:{axes})[^/]*)?"

    def rule(self, kind: str) -> CellRule:
        return CellRule(self.config, kind)

    def tables(self) -> list[str]:
        return [f"{self.folder}/{name}" for name in outputs.tables(self.config)]

    def figures(self) -> list[str]:
        names = [figure["name"] for figure in figures.chosen(self.config)]
        return [f"{self.folder}/figures/{name}.{form}" for name in names for form in FORMS]

    def plan(self, output: str) -> str:
        if not self.plans:
            assert self.wait_for is not None
            for model in self.unfetched:
                self.wait_for(model)
            with _refusing():
                self.settle()
            self._demand()
            self.save_config()
        return _fixed(self.plans[output].path)

    def table_plan(self, wildcards: Any) -> str:
        return self.plan(wildcards.table)

    def figures_plan(self, wildcards: Any) -> str:
        return self.plan(CAPTIONS)

    def figure_tables(self, wildcards: Any) -> list[str]:
        return [f"{self.folder}/{name}" for name in outputs.tables(self._other(wildcards)[0])]

    def figure_plan(self, wildcards: Any) -> str:
        config, entry = self._other(wildcards)
        plan = figures_plan(config, [entry], self.plans).apart()
        plan.save()
        if self.workflow.is_main_process and self.report is not None:
            plan.demand(self.report.parent / "figures" / f"{entry['name']}.png")
        return _fixed(plan.path)

    def report_plan(self, wildcards: Any) -> str:
        return self.plan(REPORT)

    def table_sources(self, wildcards: Any) -> list[str]:
        """The tables that it is derived from, and its cells unless it is up to date with them.

        Snakemake spends far longer on a cell than it takes to look at its date.
        """
        self.plan(wildcards.table)
        if not self.protected:
            self.protected = True
            safeguards.protect_cells(self.workflow, bool(self.config["batch"]))
        kinds = grids.kinds(outputs.as_targets(self.config))
        table = table_for(wildcards.table, kinds)
        files = [f"{self.folder}/{name}" for name in table.tables]
        own = [kind for kind in kinds if kind in table.cells]
        cells = [f"{CELLS}/{path}" for kind in own for path in grids.cells(self.config, kind)]
        if not self._is_current(wildcards.table, cells):
            files += cells
            if self.workflow.is_main_process and not self.announced:
                self.announced = True
                _announce(self.config)
        if self.workflow.is_main_process and self.report is not None:
            safeguards.mend_future_dates(self.report.parents[2] / file for file in files)
        return files

    def settle(self) -> None:
        """Take the width of the vocabularies, check what depends on it, and save the plans."""
        self.config = limits.with_tables(self.config)
        limits.check_data(self.config, invocation.on_cluster(self.workflow))
        self.plans = plans(self.config)
        for plan in self.plans.values():
            plan.save()

    def demand_current(self, report: str) -> None:
        """Mark as stale whatever, in the folder of `report`, was made with other settings."""
        self.report = Path(report)
        self._demand()

    def save_config(self) -> None:
        """At the start, for `attnphase status` to read. The report's job saves it again."""
        text = resolved(self.config.saved(), contents.current(self.config))
        write_text(Path(self.folder, "config.yaml"), text)
        contents.keep(contents.copies(self.config), Path(self.folder))

    def _is_current(self, table: str, cells: list[str]) -> bool:
        if self.report is None or not safeguards.is_plain_run(self.workflow):
            return False
        output = self.report.parent / table
        is_ours = stamps.made_by(output) == self.plans[table].path.stem
        return is_ours and safeguards.are_older(self.report.parents[2], cells, output)

    def _other(self, wildcards: Any) -> tuple[Config, FigureEntry]:
        """A figure that is asked for as a target, and the study as it would be with that kind."""
        self.plan(CAPTIONS)
        if (entry := figures.named(self.config, wildcards.figure)) is None:
            sys.exit(f"attnphase: {figures.unknown(self.config, wildcards.figure)}")
        return self.config.replaced(figures=(*self.config["figures"], entry["kind"])), entry

    def _demand(self) -> None:
        if self.workflow.is_main_process and self.report is not None:
            mend_dates()
            safeguards.mend_future_dates(self.report.parent.rglob("*"))
            for name, plan in self.plans.items():
                plan.demand(self.report.parent / name)


def load(merged: dict[str, Any], workflow: Any) -> Study:
    """The study that Snakemake was started for. A bad config ends the run here."""
    conda = invocation.uses_conda(workflow)
    launch = "python" if conda else sys.executable, str(PACKAGE / "jobs" / "launch.py")
    with _refusing():
        if set("{}") & set(str(WORKFLOW)):
            raise InputError(
                f"the workflow lies in {WORKFLOW}, and Snakemake reads braces in that path as "
                "wildcards. Rename the folder, or move attnphase out of it."
            )
        study = Study(models.loaded(invocation.read_config(merged, workflow)), workflow, launch)
        limits.check_size(study.config)
        study.config = versions.versioned(study.config, Path(CELLS))
        if not conda:
            limits.check_torch(study.config)
        if study.unfetched:
            study.config = study.config.replaced(dim=study.config["dim"][-1:])
            combinations.check(study.config)
            contents.current(study.config)
        else:
            study.settle()
    return study


def _announce(config: Config) -> None:
    cells = sum(grids.count(config, kind) for kind in grids.kinds(config))
    if (seconds := costs.PLANNING * cells) > PATIENCE:
        print(f"Planning {cells:,} cells takes about {duration(seconds)}.", file=sys.stderr)


def _fixed(path: Path) -> Any:
    """A module's prefix does not move it. An absolute path could hold a { of the user's folder."""
    from snakemake.io import local

    return local(str(path))


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        sys.exit(f"attnphase: {error}")
