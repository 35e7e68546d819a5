"""What a run prints: its size at the start, a line of progress every few seconds, its results."""

import logging
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

from attnphase import progress
from attnphase.progress import duration
from attnphase.study import grids, limits
from attnphase.study.catalog.kinds import KINDS
from attnphase.study.saved import Saved
from attnphase.study.workflow.cell_rule import CELLS
from attnphase.study.workflow.internals import if_still_there
from attnphase.study.workflow.rules import Study

# What Snakemake says of each cell of a job that fails, since it would have backed them up.
RESTORING = ("Cannot restore", "Restored previous version")
STOPPED = "attnphase: a job stopped. Its finished cells are kept; the same command does the rest."


def opening(study: Study) -> str:
    counts = {kind: grids.count(study.config, kind) for kind in grids.kinds(study.config)}
    tables = [text for _, text in study.config.files("vocabulary")]
    width = f"The width of {tables[0]} takes the place of dim.\n" if tables else ""
    return (
        f"{width}Study {study.config['study']}: {sum(counts.values()):,} cells "
        f"({', '.join(f'{count:,} {kind}' for kind, count in counts.items())}) "
        f"in {sum(study.rule(kind).jobs for kind in counts):,} jobs."
    )


class RunningJob(NamedTuple):
    rule: str
    began: float
    logs: list[str]


class Console(logging.Filter):
    """Swaps Snakemake's routine output for one line every few seconds. Warnings and errors pass."""

    def __init__(self, rules: Iterable[str]) -> None:
        """`rules` has the rule of each job that is to run."""
        super().__init__()
        self.left, self.running = Counter(rules), dict[int, RunningJob]()
        self.seconds: dict[str, list[float]] = defaultdict(list)  # of the finished jobs, by rule
        self.done, self.total, self.began = 0, self.left.total(), time.monotonic()
        self.stop = progress.repeat(self.say)

    def filter(self, record: logging.LogRecord) -> bool:
        match vars(record):
            case {"event": "job_info", "jobid": number, "rule_name": rule, "log": logs}:
                self.running[number] = RunningJob(rule, time.monotonic(), logs)
            case {"event": "job_finished", "job_id": number} if number in self.running:
                job = self.running.pop(number)
                self.seconds[job.rule].append(time.monotonic() - job.began)
                self.left[job.rule] -= 1
            case {"event": "job_error", "jobid": number}:
                self.running.pop(number, None)
            case {"event": "progress", "done": done, "total": total}:
                self.done, self.total = done, total
                if done == total:
                    self.stop()
                    self.say(time.monotonic() - self.began)
        return record.levelno > logging.INFO

    def say(self, elapsed: float) -> None:
        share, running = 100 * self.done // self.total, list(self.running.values())
        line = f"  {self.done:,} of {self.total:,} jobs done ({share}%), {duration(elapsed)}"
        if running:
            if seconds := self.seconds_of_cells():
                line += f"; about {duration(seconds / len(running))} left for the cells"
            rules = Counter(job.rule for job in running)
            line += ". Running: " + ", ".join(
                x if n == 1 else f"{n} × {x}" for x, n in rules.items()
            )
            line += next(filter(None, map(_activity, running[:8])), "")
        print(line, file=sys.stderr, flush=True)

    def seconds_of_cells(self) -> float:
        """Of the jobs that are left. It is 0 until one of each rule has finished."""
        left = {
            x: n for x, n in dict(self.left).items() if n > 0 and x.removesuffix("_gpu") in KINDS
        }
        is_known = left.keys() <= self.seconds.keys()
        return sum(n * mean(self.seconds[rule]) for rule, n in left.items()) if is_known else 0


def _activity(job: RunningJob) -> str:
    """From the last line of its log, if that tells its progress."""
    with suppress(OSError, IndexError):
        last = Path(job.logs[0]).read_text(errors="replace").splitlines()[-1]
        if said := progress.LINE.fullmatch(last):
            return f" ({said['activity']})"
    return ""


class Stopped(logging.Filter):
    """One true line in place of one for each cell."""

    def __init__(self) -> None:
        super().__init__()
        self.said = False

    def filter(self, record: logging.LogRecord) -> bool:
        message = record.getMessage()
        if not (message.startswith(RESTORING) and CELLS in message):
            return True
        record.msg, record.args, first, self.said = STOPPED, (), not self.said, True
        return first


@if_still_there("the run prints Snakemake's own account of each job")
def start(study: Study, logger: logging.Logger, workflow: Any) -> None:
    if workflow.execution_settings.keep_incomplete:
        logger.addFilter(Stopped())
    settings = workflow.output_settings
    if settings.quiet and any(q.name == "ALL" for q in settings.quiet):
        return
    logger.info(opening(study))
    for remark in limits.remarks(study.config):
        logger.warning(f"attnphase: {remark}")
    for handler in logger.handlers if not (settings.verbose or settings.printshellcmds) else ():
        is_file = isinstance(handler, logging.FileHandler)
        if isinstance(handler, logging.StreamHandler) and not is_file:
            handler.addFilter(Console(job.rule.name for job in workflow.dag.needrun_jobs()))


def finish(study: Study, logger: logging.Logger, began: float) -> None:
    for handler in logger.handlers:
        for each in [each for each in handler.filters if isinstance(each, Console)]:
            each.stop()
            handler.removeFilter(each)
    summary = Path(study.folder, "summary.txt")
    if summary.exists() and summary.stat().st_mtime >= began:
        logger.info(summary.read_text(encoding="utf-8"))
    else:
        logger.info(f"Done. The files are in {study.folder}/.")
    if mix := Saved.open(Path(study.folder)).mix():
        logger.warning(mix)
