"""What a run prints: its size at the start, a line of progress now and then, and its results."""

import logging
import sys
import time
from pathlib import Path
from typing import Any

from attnphase.catalog.kinds import KINDS
from attnphase.inputs import vocabularies
from attnphase.study import grids
from attnphase.study.rules import Study
from attnphase.study.saved import Saved


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} s"


def opening(study: Study) -> str:
    rules = [study.rule(kind) for kind in grids.kinds(study.config)]
    counts = {rule.kind: grids.count(study.config, rule.kind) for rule in rules}
    seconds = sum(sum(map(r.seconds, r.parts)) + r.jobs * KINDS[r.kind].start_up for r in rules)
    tables = [text for text in study.config["vocabulary"] if text != vocabularies.BUILT_IN]
    width = f"The width of {tables[0]} takes the place of dim.\n" if tables else ""
    return (
        f"{width}Study {study.config['study']}: {sum(counts.values()):,} cells "
        f"({', '.join(f'{count:,} {kind}' for kind, count in counts.items())}) "
        f"in {sum(rule.jobs for rule in rules):,} jobs.\n"
        f"From scratch that is roughly {duration(seconds)} of one core; finished cells are reused."
    )


class Progress(logging.Filter):
    """Swaps Snakemake's routine output for one line every few seconds. Warnings and errors pass."""

    def __init__(self) -> None:
        super().__init__()
        self.began = self.shown = time.monotonic()

    def filter(self, record: logging.LogRecord) -> bool:
        event = getattr(record, "event", None)
        if event == "progress":
            done, total, now = record.__dict__["done"], record.__dict__["total"], time.monotonic()
            if done == total or now - self.shown > max(10, (now - self.began) / 20):
                self.shown, share = now, 100 * done // total
                line = f"  {done:,} of {total:,} jobs done ({share}%), {duration(now - self.began)}"
                print(line, file=sys.stderr, flush=True)
            return False
        return record.levelno > logging.INFO


def start(study: Study, logger: logging.Logger, output_settings: Any) -> None:
    if output_settings.quiet and any(q.name == "ALL" for q in output_settings.quiet):
        return
    verbose = output_settings.verbose or output_settings.printshellcmds
    logger.info(opening(study))
    for handler in logger.handlers:
        terminal = isinstance(handler, logging.StreamHandler)
        if terminal and not isinstance(handler, logging.FileHandler) and not verbose:
            handler.addFilter(Progress())


def finish(study: Study, logger: logging.Logger, began: float) -> None:
    for handler in logger.handlers:
        handler.filters = [each for each in handler.filters if not isinstance(each, Progress)]
    summary = Path(study.folder, "summary.txt")
    if summary.exists() and summary.stat().st_mtime >= began:
        logger.info(summary.read_text(encoding="utf-8"))
    else:
        logger.info(f"Done. The files are in {study.folder}/.")
    if mix := Saved.open(Path(study.folder)).mix():
        logger.warning(mix)
