"""What the benchmarks share: one thread, a median of times, and the baseline of plain autograd."""

import os
import time
from collections.abc import Callable
from statistics import median

# Before NumPy and torch load; a Snakemake job gets the same.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

from attnphase.model.data import Sentences
from attnphase.training.starts import starts

PAPER_STEPS = 5000


def timed(action: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return median(times)


def plain(data: Sentences, steps: int) -> tuple[float, float]:
    """The paper's descent from the semantic start, by autograd on the full tensors.

    It gives the seconds that the paper's 5,000 steps would take, and the loss after these.
    """
    import torch

    from attnphase.model.modules import Student, Teacher

    task = data.source.task
    x = (data.tokens - data.p[:, None]).swapaxes(0, 1)
    arrays = x, data.Q_star, task.mixing, data.p, starts("semantic", data, task)[0].T
    tokens, Q_star, A, p, Q = (torch.tensor(a, dtype=torch.float32).contiguous() for a in arrays)
    y = Teacher(Q_star, A, task.omega, task.teacher, task.teacher_sharpness)(tokens)
    student = Student(Q, p, task.student)
    optimizer = torch.optim.SGD(student.parameters(), lr=0.15)

    def step() -> None:
        optimizer.zero_grad()
        student.risk(tokens, y, task.ridge).backward()
        optimizer.step()

    step()  # the warm-up is not counted against it
    seconds = PAPER_STEPS * timed(step, repeats=steps - 1)
    return seconds, student.risk(tokens, y, task.ridge).item() / data.d
