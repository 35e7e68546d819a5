"""What makes Snakemake rebuild a stale output, and keep a finished cell.

A cell's path holds all that determines it. A table or a figure keeps its name when its settings
change, so it has its plan as an input, and a stamp that says which plan made it.
"""

import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from attnphase.files import WORKFLOW, write_text
from attnphase.study import stamps
from attnphase.study.plans import Plan
from attnphase.study.workflow.internals import if_still_there

PLANS = Path(".snakemake", "attnphase")


def plan_input(plan: Plan, output: Path) -> Any:
    """The plan's file: `ancient` if it made the output, and otherwise newer than the output.

    Snakemake overlooks a newer input if it has the checksum of the last run. So the file is named
    by the plan and by the output that it replaces. It has a folder of its own, since Snakemake
    lists each folder only once, and is `local`, so that a module's prefix does not move it.
    """
    from snakemake.io import ancient, local

    is_stale = output.exists() and stamps.made_by(output) != plan.identity
    path = PLANS / f"{plan.identity}-{is_stale and output.stat().st_mtime_ns:d}" / "plan.json"
    write_text(path, text := json.dumps(plan._asdict()))
    if is_stale and output.stat().st_mtime > path.stat().st_mtime:
        output.touch()  # it has come from a machine whose clock is ahead
    while is_stale and output.stat().st_mtime >= path.stat().st_mtime:  # within one tick
        time.sleep(0.01)
        write_text(path, text)
    return local(str(path)) if is_stale else ancient(local(str(path)))


def mend_future_dates(paths: Iterable[Path]) -> None:
    """Snakemake fails a job whose input is dated after its output, as by a cluster's clock."""
    now = time.time()
    for path in paths:
        with suppress(OSError):  # it is still to be made, or is someone else's
            if path.stat().st_mtime > now:
                path.touch()


@if_still_there("give --keep-incomplete and --rerun-triggers mtime to keep finished cells")
def protect_cells(workflow: Any, batched: bool) -> None:
    """Set what a profile may lack, while the jobs are planned: it does not exist before.

    Without --keep-incomplete Snakemake deletes the finished cells of a batch that fails, and its
    triggers other than `mtime` schedule valid cells again. Both settings hold for all rules, so
    they are not imposed where a user has added some.
    """
    from snakemake.logging import logger
    from snakemake.settings.enums import RerunTrigger

    execution = workflow.execution_settings
    if _has_only_our_rules(workflow):
        _overwrite(workflow.dag_settings, "rerun_triggers", {RerunTrigger.MTIME})
        if execution is not None:
            _overwrite(execution, "keep_incomplete", True)
    elif batched and execution is not None and not execution.keep_incomplete:
        logger.warning(
            "attnphase: if a batch fails, Snakemake will delete its finished cells. "
            "--keep-incomplete prevents that; it also keeps the outputs of your own failed jobs."
        )


def _overwrite(settings: Any, name: str, value: Any) -> None:
    getattr(settings, name)  # a setting that is gone could still be set, to no effect
    setattr(settings, name, value)


def is_plain_run(workflow: Any) -> bool:
    """Whether Snakemake only brings our outputs up to date, and so needs no finished cell.

    To force a rule, to draw the jobs' graph or to delete all output, it must know of every cell.
    """
    with suppress(AttributeError):  # to list every cell is only slower
        asked = workflow.dag_settings
        picks = asked.forceall or asked.forcerun or asked.until or asked.omit_from or asked.batch
        runs = workflow.execution_settings is not None and workflow.is_main_process
        return bool(runs and not picks and _has_only_our_rules(workflow))
    return False


def are_older(root: Path, files: Iterable[str], output: Path) -> bool:
    """Whether they all exist, and none is newer than `output`."""
    try:
        made = output.stat().st_mtime
        # A Path for each of 100,000 cells would take longer than the look itself.
        return all(os.stat(f"{root}/{file}").st_mtime <= made for file in files)  # noqa: PTH116
    except OSError:
        return False


def _has_only_our_rules(workflow: Any) -> bool:
    folders = {Path(str(rule.basedir)).resolve() for rule in workflow.rules if rule.output}
    return folders == {WORKFLOW / "rules"}
