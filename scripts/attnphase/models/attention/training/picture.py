"""What the two minima of one data set look like."""

from typing import TypedDict

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.base import Task
from attnphase.models.attention.training.errors import span
from attnphase.models.attention.training.sample import FamilySample
from attnphase.training.backend import Backend
from attnphase.training.optimizer import Optimizer
from attnphase.training.sample import NOISE, Row
from attnphase.training.structured import risk_for
from attnphase.training.train import train

STARTS = ("positional", "semantic")
AXIS = np.linspace(-0.5, 1.5, 41)
SENTENCES = 5


class PictureRow(TypedDict, total=False):
    """If a student failed, there is only the status."""

    status: str
    axis: Array
    plane: Array
    students: dict[str, Row]
    attention: dict[str, Array]


def picture(
    sample: FamilySample,
    task: Task,
    optimizer: Optimizer,
    settle: bool = False,
    scale: float = NOISE,
) -> PictureRow:
    """R(a Q_positional + b Q_semantic)/d over a and b, and attention on fresh sentences."""
    data, model = sample.data, task.model
    tokens = sample.tokens_on(Backend())  # one matrix for both students and the plane
    cells = [(task, init) for init in STARTS]
    pair = train(sample, cells, optimizer, Backend(), tokens=tokens, settle=settle, scale=scale)
    statuses = {trained.row["status"] for trained in pair}
    if failed := statuses - {"converged", "not_converged"}:
        return {"status": min(failed)}
    first, second = (trained.Q.T for trained in pair)
    risk = risk_for([task])(sample, [task] * len(AXIS), Backend(), tokens)
    line = AXIS[:, None, None] * first
    plane = [risk.value(risk.backend.put(line + b * second)) / data.d for b in AXIS]

    # Of 200 fresh sentences, those that span the teacher's range of attention. Only their fields
    # matter, and those are Gaussian for any tokens at large d.
    both = np.column_stack([trained.Q for trained in pair])
    R = span(data, both)[1]
    rng = np.random.default_rng([*data.entropy, 2])
    fields = R.T @ model.geometry.correlate(
        model.sigma * rng.standard_normal((model.L, len(R), 200))
    )
    T = model.T(fields[:, : model.teacher_rank], rng.standard_normal((model.noise_dim, 200)))
    own = np.trace(T)
    shown = np.abs(own[:, None] - np.linspace(own.min(), own.max(), SENTENCES)).argmin(0)
    z = fields[:, model.teacher_rank :, shown] + (data.p @ both / np.sqrt(data.d))[..., None]
    matrices = {"teacher": T[..., shown]}
    matrices |= dict(zip(STARTS, map(model.S, np.split(z, 2, axis=1)), strict=True))
    return {
        "status": "converged" if statuses == {"converged"} else "not_converged",
        "axis": AXIS,
        "plane": np.array(plane),
        "students": {init: trained.row for init, trained in zip(STARTS, pair, strict=True)},
        "attention": {name: S.transpose(2, 0, 1) for name, S in matrices.items()},
    }
