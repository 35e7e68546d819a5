"""What keeps finished cells usable: their dates, and two settings that a profile may lack.

Snakemake deletes all outputs of a failed job, and with them the finished cells of a batch, unless
it has --keep-incomplete. Its triggers other than `mtime` would schedule valid cells again. Both
settings hold for a whole workflow, and are safe only for rules that write atomically and track
their own staleness. So they are not imposed where a user has added rules with outputs.
"""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from attnphase.files import WORKFLOW

BEGAN = time.time()  # one date for all that is mended, so that none is newer than another


def mend_future_dates(paths: Iterable[Path]) -> None:
    """Snakemake fails a job whose input is dated after its output, as by a cluster's clock."""
    now = time.time()
    for path in paths:
        with suppress(OSError):  # it is still to be made, or is someone else's
            if path.stat().st_mtime > now:
                os.utime(path, (BEGAN, BEGAN))


def protect_cells(workflow: Any, batched: bool) -> None:
    """Call it while the jobs are planned: these settings do not exist as the Snakefile is read."""
    from snakemake.logging import logger
    from snakemake.settings.enums import RerunTrigger

    execution = workflow.execution_settings
    if _has_only_our_rules(workflow):
        workflow.dag_settings.rerun_triggers = {RerunTrigger.MTIME}
        if execution is not None:
            execution.keep_incomplete = True
    elif batched and execution is not None and not execution.keep_incomplete:
        logger.warning(
            "attnphase: if a batch fails, Snakemake will delete its finished cells. "
            "--keep-incomplete prevents that; it also keeps the outputs of your own failed jobs."
        )


def is_plain_run(workflow: Any) -> bool:
    """Whether Snakemake only brings our outputs up to date, and so needs no finished cell.

    To force a rule, to draw the jobs' graph or to delete all output, it must know of every cell.
    """
    asked = workflow.dag_settings
    picks = asked.forceall or asked.forcerun or asked.until or asked.omit_from or asked.batch
    runs = workflow.execution_settings is not None and workflow.is_main_process
    return bool(runs and not picks and _has_only_our_rules(workflow))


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
