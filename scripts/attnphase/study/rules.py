"""What the Snakefile's rules ask of a study."""

import math
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from attnphase.cells import paths
from attnphase.config.schema import BATCH_AXES, Config, validate
from attnphase.config.sources import layered
from attnphase.errors import InputError
from attnphase.files import PACKAGE, WORKFLOW, write_text
from attnphase.study import costs, grids, limits, outputs
from attnphase.study.plans import save_plans, table_plan
from attnphase.study.provenance import resolved

CELLS = "results/cells"
_BATCHED = ("theory", "training", "baseline")  # the other cells outlast their start-up by far


@dataclass(frozen=True)
class Study:
    """A valid config, the command that starts a job, and the plans of the gathering jobs."""

    config: Config
    launch: tuple[str, str]
    plans: dict[str, str]

    @property
    def folder(self) -> str:
        return f"results/{self.config.study}"

    @property
    def table_names(self) -> str:
        return "|".join(map(re.escape, outputs.tables(self.config)))

    def cell_rules(self) -> list["CellRule"]:
        return [
            CellRule(self, kind, grids.grid(self.config, kind)) for kind in grids.kinds(self.config)
        ]

    def env(self, cuda: bool = False) -> str:
        return str(WORKFLOW / "envs" / ("cuda.yaml" if cuda else "cpu.yaml"))

    def tables(self) -> list[str]:
        return [f"{self.folder}/{name}" for name in outputs.tables(self.config)]

    def figures(self) -> list[str]:
        names = [figure["name"] for figure in outputs.figures(self.config)]
        return [f"{self.folder}/figures/{name}.{form}" for name in names for form in ("png", "pdf")]

    def save_config(self) -> None:
        """At the start, for `attnphase status` to read. The report's job saves it again."""
        write_text(Path(self.folder, "config.yaml"), resolved(self.config.model_dump()))

    def table_plan_file(self, wildcards: Any) -> str:
        return self.plans[wildcards.table]

    def table_sources(self, wildcards: Any) -> list[str]:
        """The table's cells, and the tables that it is derived from."""
        files = [f"{self.folder}/{name}" for name in outputs.TABLES[wildcards.table].tables]
        for kind, grid in table_plan(self.config, wildcards.table)["grids"].items():
            files += [f"{CELLS}/{path}" for path, _ in paths.expand(kind, grid)]
        return files

    def command(self, wildcards: Any, output: Any) -> tuple[str, str]:
        # Snakemake does not track a param that takes `output`, so moving Python reruns nothing.
        return self.launch


@dataclass(frozen=True)
class CellRule:
    """The rule for one kind of cell. Batched axes are spelt out; the others are wildcards."""

    study: Study
    kind: str
    grid: paths.Grid

    @property
    def cuda(self) -> bool:
        return self.kind == "training" and self.study.config.device == "cuda"

    @property
    def name(self) -> str:
        """A rule of its own on CUDA, for profiles to send to the GPU partition."""
        return self.kind + "_gpu" * self.cuda

    @property
    def batched(self) -> paths.Grid:
        axes = {BATCH_AXES[key] for key in self.study.config.batch if self.kind in _BATCHED}
        return {axis: values for axis, values in self.grid.items() if axis in axes}

    @property
    def threads(self) -> int:
        return self.study.config.threads if self.kind == "training" else 1

    @property
    def priority(self) -> int:
        """The long searches go first, so that no core waits for one at the end."""
        return 0 if self.kind in _BATCHED else 10

    @property
    def constraints(self) -> dict[str, str]:
        return {axis: paths.regex(axis) for axis in self.grid}

    @property
    def outputs(self) -> list[str]:
        grid = {axis: self.batched.get(axis, [f"{{{axis}}}"]) for axis in self.grid}
        return [f"{CELLS}/{path}" for path, _ in paths.expand(self.kind, grid)]

    @property
    def log(self) -> str:
        fields = {axis: "all" if axis in self.batched else f"{{{axis}}}" for axis in self.grid}
        return f"results/logs/{paths.pattern(self.kind).format_map(fields)}".replace(
            ".json", ".log"
        )

    @property
    def jobs(self) -> int:
        return math.prod(len(v) for axis, v in self.grid.items() if axis not in self.batched)

    def seconds(self, grid: paths.Grid) -> float:
        return costs.seconds(self.kind, grid, shared="omega" in self.batched)

    def command(self, wildcards: Any, output: Any) -> list[str]:
        # Untracked, as `Study.command` is: neither `batch` nor `device` makes a cell stale.
        spread = [f"{axis}={','.join(values)}" for axis, values in self.batched.items()]
        device = "cuda" if self.cuda else "cpu"
        return [*self.study.launch, "cells", self.kind, device, str(output[0]), *spread]

    def mem_mb(self, wildcards: Any, attempt: int) -> int:
        return (costs.memory_mb(self.kind, self._job(wildcards)) + 4000 * self.cuda) << (
            attempt - 1
        )

    def runtime(self, wildcards: Any, attempt: int) -> int:
        """Minutes: six times the estimate and ten to spare, doubled on each retry."""
        return math.ceil(10 + self.seconds(self._job(wildcards)) / 10) << (attempt - 1)

    def _job(self, wildcards: Any) -> paths.Grid:
        return {axis: self.batched.get(axis) or [wildcards[axis]] for axis in self.grid}


def load(config: dict[str, Any], workflow: Any) -> Study:
    """The study that Snakemake was started for. A bad config ends the run here."""
    # The executor is not known yet while the Snakefile is read; only clusters need --jobs.
    cluster = bool(workflow.resource_settings.nodes and shutil.which("sbatch"))
    try:
        given = workflow.config_settings.config
        valid = validate(layered(WORKFLOW / "config.yaml", config, _files(workflow), given))
        limits.check_size(valid)
        limits.check_data(valid, cluster or workflow.remote_exec)
    except InputError as error:
        sys.exit(f"attnphase: {error}")
    conda = any(m.name == "CONDA" for m in workflow.deployment_settings.deployment_method)
    python = "python" if conda else sys.executable
    return Study(valid, (python, str(PACKAGE / "jobs" / "launch.py")), save_plans(valid))


def _files(workflow: Any) -> list[Path]:
    """The config files, lowest precedence first: `configfile:` directives, then --configfile."""
    given = list(workflow.config_settings.configfiles)
    return [Path(path) for path in workflow.configfiles if Path(path) not in given] + given
