"""What a run prints: its size at the start, a line of progress every few seconds, its results."""

import logging
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from attnphase import waiting
from attnphase.catalog import costs
from attnphase.catalog.kinds import KINDS
from attnphase.inputs import vocabularies
from attnphase.study import figures, grids, limits
from attnphase.study.cell_rule import CELLS
from attnphase.study.forecast import Forecast, Job
from attnphase.study.rules import Study
from attnphase.study.saved import Saved
from attnphase.waiting import duration

# What Snakemake says of each cell of a job that fails, since it would have backed them up.
RESTORING = ("Cannot restore", "Restored previous version")
STOPPED = "attnphase: a job stopped. Its finished cells are kept; the same command does the rest."


def opening(study: Study, jobs: dict[int, Job], lanes: int) -> str:
    rules = [study.rule(kind) for kind in grids.kinds(study.config)]
    counts = {rule.kind: grids.count(study.config, rule.kind) for rule in rules}
    tables = [text for text in study.config["vocabulary"] if text != vocabularies.BUILT_IN]
    width = f"The width of {tables[0]} takes the place of dim.\n" if tables else ""
    seconds = [job.seconds for job in jobs.values()]
    wall = max([sum(seconds) / lanes, *seconds])
    shared = f", or {duration(wall)} with {lanes:,} at a time" if lanes > 1 else ""
    return (
        f"{width}Study {study.config['study']}: {sum(counts.values()):,} cells "
        f"({', '.join(f'{count:,} {kind}' for kind, count in counts.items())}) "
        f"in {sum(rule.jobs for rule in rules):,} jobs.\n"
        f"What is left to do takes roughly {duration(sum(seconds))} of one core{shared}."
    )


def planned(study: Study, dag: Any) -> dict[int, Job]:
    """The jobs that are to run. Those that wait for a vocabulary have no numbers yet."""
    rules, jobs = {kind: study.rule(kind) for kind in KINDS}, {}
    for job in dag.needrun_jobs():
        kind = job.rule.name.removesuffix("_gpu")
        if kind in rules:
            seconds = rules[kind].job_seconds(job.wildcards)
        elif kind == "figures":
            seconds = costs.GATHERING["figure"] * (1 + len(figures.chosen(study.config)))
        else:
            seconds = costs.GATHERING.get(kind, 0.0)
        jobs[dag.jobid(job)] = Job(kind, seconds)
    for k, kind in enumerate(grids.kinds(study.config) if study.unfetched else (), 1):
        rule = rules[kind]
        jobs[-k] = Job(kind, sum(map(rule.seconds, rule.parts)) + rule.jobs * KINDS[kind].start_up)
    return jobs


class Progress(logging.Filter):
    """Swaps Snakemake's routine output for one line every few seconds. Warnings and errors pass."""

    def __init__(self, forecast: Forecast) -> None:
        super().__init__()
        self.forecast, self.began = forecast, time.monotonic()
        self.done, self.total = 0, sum(number >= 0 for number in forecast.jobs)
        self.logs: dict[int, list[str]] = {}
        self.stop: Callable[[], None] = waiting.repeat(self.say)

    def filter(self, record: logging.LogRecord) -> bool:
        match vars(record):
            case {"event": "job_info", "jobid": number, "rule_name": rule, "log": logs}:
                self._start(number, rule.removesuffix("_gpu"), logs)
            case {"event": "job_finished", "job_id": number}:
                self.forecast.end(number)
            case {"event": "job_error", "jobid": number}:
                self.forecast.end(number, worked=False)
            case {"event": "progress", "done": done, "total": total}:
                self.done, self.total = done, total
                if done == total:
                    self.stop()
                    self.say(time.monotonic() - self.began)
        return record.levelno > logging.INFO

    def say(self, elapsed: float) -> None:
        share = 100 * self.done // self.total
        line = f"  {self.done:,} of {self.total:,} jobs done ({share}%), {duration(elapsed)}"
        if self.done < self.total:
            said = {number: self._said(number) for number in list(self.forecast.running)[:8]}
            shares = {number: int(x["percent"]) / 100 for number, x in said.items() if x}
            line += f"; about {duration(self.forecast.seconds_left(shares))} left"
            if busy := self.forecast.busy():
                line += f". Running: {busy}"
            line += next((f" ({x['activity']})" for x in said.values() if x), "")
        print(line, file=sys.stderr, flush=True)

    def _start(self, number: int, kind: str, logs: list[str]) -> None:
        if number not in self.forecast.jobs:  # planned after a checkpoint: it takes its share
            share = self.forecast.waiting.get(kind, 0.0) / max(1, self.total - self.done)
            self.forecast.jobs[number] = Job(kind, share)
        self.forecast.start(number)
        self.logs[number] = logs

    def _said(self, number: int) -> Any:
        """The last line of a running job's log, if that tells its progress."""
        with suppress(OSError, KeyError, IndexError):
            return waiting.LINE.match(
                Path(self.logs[number][0]).read_text(errors="replace").splitlines()[-1]
            )
        return None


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


def start(study: Study, logger: logging.Logger, workflow: Any) -> None:
    if workflow.execution_settings.keep_incomplete:
        logger.addFilter(Stopped())
    settings, limit = workflow.output_settings, workflow.resource_settings
    if settings.quiet and any(q.name == "ALL" for q in settings.quiet):
        return
    jobs = planned(study, workflow.dag)
    lanes = min(limit.nodes or sys.maxsize, limit.cores or sys.maxsize, len(jobs))
    logger.info(opening(study, jobs, lanes))
    for remark in limits.remarks(study.config):
        logger.warning(f"attnphase: {remark}")
    for handler in logger.handlers if not (settings.verbose or settings.printshellcmds) else ():
        if isinstance(handler, logging.StreamHandler) and not isinstance(
            handler, logging.FileHandler
        ):
            handler.addFilter(Progress(Forecast(jobs, lanes)))


def finish(study: Study, logger: logging.Logger, began: float) -> None:
    for handler in logger.handlers:
        for each in [each for each in handler.filters if isinstance(each, Progress)]:
            each.stop()
            handler.removeFilter(each)
    summary = Path(study.folder, "summary.txt")
    if summary.exists() and summary.stat().st_mtime >= began:
        logger.info(summary.read_text(encoding="utf-8"))
    else:
        logger.info(f"Done. The files are in {study.folder}/.")
    if mix := Saved.open(Path(study.folder)).mix():
        logger.warning(mix)
