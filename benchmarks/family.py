"""Each member's training against plain autograd, and its theory against the paper's model's."""

import argparse
from functools import partial
from typing import Any

from timing import plain, timed  # isort: skip  (first: it sets the threads)

import numpy as np

from attnphase.inputs import functions
from attnphase.model.data import draw
from attnphase.model.task import Task
from attnphase.model.vocabulary import Vocabulary
from attnphase.theory.describe import row_at
from attnphase.thresholds.landscape import Landscape
from attnphase.thresholds.transitions import transitions
from attnphase.training.backend import Backend
from attnphase.training.optimizers.flow import Flow
from attnphase.training.train import train


def members() -> dict[str, tuple[Task, str]]:
    """Each with its tokens' law."""
    settings: list[dict[str, Any]] = [
        {"position_strength": 2},
        {"teacher_sharpness": 2},
        {"causal": True},
        {"tied": False},
        {"heads": 2},
        {"condition": 30},
        {"token_correlation": 0.3},
        {"student_rank": 2},
    ]
    tasks = {"the paper's": Task()} | {str(own): Task(**own) for own in settings}
    three = tuple(tuple(0.8 / 3 + 0.2 * (i == j) for j in range(3)) for i in range(3))
    tasks["three tokens"] = Task(mixing=three)
    table = np.random.default_rng(0).standard_normal((5000, 1000)) * np.geomspace(1, 4, 1000)
    tasks["a vocabulary"] = Task(vocabulary=Vocabulary(table))
    for name in ("linear", "sigmoid"):
        form = functions.load(f"studies/attention.py:{name}")
        tasks[name] = Task(attention=form, teacher_attention=form)
    laws = {law: (Task(), law) for law in ("rademacher", "uniform", "laplace")}
    return {name: (task, "gaussian") for name, task in tasks.items()} | laws


def cell(task: Task, law: str) -> None:
    train(draw(1, 1000, 0, task, law=law), [(task, "semantic")], Flow(), Backend())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=60, help="of plain autograd, to scale up from")
    parser.add_argument("--only", choices=["training", "theory"])
    options, found = parser.parse_args(), members()
    for name, (task, law) in found.items() if options.only != "theory" else ():
        baseline = plain(draw(1, 1000, 0, task, law=law), options.steps)[0]
        seconds = timed(partial(cell, task, law), repeats=3)
        print(f"{name:<28} a cell: {seconds:.2f} s, 1/{baseline / seconds:.0f} of plain autograd")
    unit = None
    for name, (task, law) in found.items() if options.only != "training" else ():
        if law == "gaussian":
            row_at(1, task, "neither")  # compiling is not counted
            land = Landscape(task)
            point = max(timed(partial(row_at, 4, task, branch), repeats=1) for branch in land.all)
            both = timed(partial(transitions, land), repeats=1)
            unit = unit or both
            print(
                f"{name:<28} slowest fixed point: {point:.2f} s; α_c and α_l: {both:.0f} s, "
                f"{both / unit:.1f} times the paper's"
            )


if __name__ == "__main__":
    main()
