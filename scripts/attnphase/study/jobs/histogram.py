"""Histogram cells. Beside each lie its weights and, until it is done, a checkpoint."""

import pickle
import shlex
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

import torch

from attnphase.errors import InputError
from attnphase.files import atomic
from attnphase.models.histogram.measure import describe
from attnphase.models.histogram.task import Run
from attnphase.models.histogram.train import Checkpoint, advance, begin, is_done
from attnphase.pinned import pinned
from attnphase.progress import over
from attnphase.study.jobs.settings import Results, Settings, groups
from attnphase.training.backend import Backend

STACKED = {"cpu": 10, "cuda": 200}  # the most runs in one step; more would outgrow a core's cache


def compute(cells: Sequence[Settings], backend: Backend, paths: Sequence[Path]) -> Results:
    # The moments of a dead unit decay to denormal numbers, which slow each step severalfold.
    with pinned(flush_denormal=True):
        yield from _compute(cells, backend.device or "cpu", paths)


def _compute(cells: Sequence[Settings], device: str, paths: Sequence[Path]) -> Results:
    runs = [Run(**{f.name: cell[f.name] for f in fields(Run)}) for cell in cells]
    checkpoints, size = [p.with_suffix(".checkpoint") for p in paths], STACKED[device.split(":")[0]]
    for group in over(groups(cells, free=("solution", "seed"))):
        for first in over(range(0, len(group), size)):
            progress = {k: _resumed(runs[k], checkpoints[k]) for k in group[first : first + size]}
            while waiting := [k for k in progress if not is_done(runs[k], progress[k])]:
                # Those furthest behind go first, until they have caught up with the others.
                epochs = sorted({progress[k]["epoch"] for k in waiting})
                behind = [k for k in waiting if progress[k]["epoch"] == epochs[0]]
                for now in advance(
                    [runs[k] for k in behind], [progress[k] for k in behind], device
                ):
                    for k, own in zip(behind, now, strict=True):
                        _save(own, checkpoints[k])
                    if now[0]["epoch"] in epochs:
                        break
            for k, own in progress.items():
                weights = {"trained": own["trained"], "unfrozen": own["weights"]}
                _save(weights, paths[k].with_suffix(".pt"))
                yield k, describe(runs[k], own, device)
                checkpoints[k].unlink(missing_ok=True)


def _resumed(run: Run, checkpoint: Path) -> Checkpoint:
    if not checkpoint.exists():
        return begin(run)
    try:
        progress: Checkpoint = torch.load(checkpoint, weights_only=True)
    except (RuntimeError, EOFError, OSError, pickle.UnpicklingError):
        raise InputError(
            "A checkpoint is damaged. Delete it, and the same command starts that run again:\n"
            f"  rm {shlex.quote(str(checkpoint))}"
        ) from None
    print(f"resuming {run} after epoch {progress['epoch']}", flush=True)
    return progress


def _save(content: object, path: Path) -> None:
    with atomic(path) as temporary, temporary.open("wb") as file:
        torch.save(content, file)
