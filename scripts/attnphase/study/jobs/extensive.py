"""The training cells of attention of extensive rank. This job loads NumPy alone."""

from collections.abc import Sequence

from attnphase import progress
from attnphase.model.base import RANDOM, Task
from attnphase.models.extensive.model import Extensive
from attnphase.models.extensive.risk import SquaredRisk
from attnphase.models.extensive.sample import ExtensiveSample
from attnphase.study.jobs.settings import Results, Settings, groups
from attnphase.training.backend import Backend
from attnphase.training.train import train


def compute(cells: Sequence[Settings], backend: Backend) -> Results:
    for group in progress.over(groups(cells, free=["ridge"])):
        first = cells[group[0]]
        data = ExtensiveSample(Extensive.of(first), first["alpha"], first["dim"], first["seed"])
        how = {"settle": first["settle"], "scale": first["init_scale"], "risk_of": SquaredRisk}
        for index in progress.over(group):
            start = Task(data.model, cells[index]["ridge"]), RANDOM
            (trained,) = train(data, [start], first["method"].optimizer, backend, **how)
            yield index, trained.row | {"device": "cuda" if backend.device else "cpu"}
        del data  # before the next group draws its own
