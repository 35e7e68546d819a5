"""The cell of the attention family's limit in ω."""

from attnphase.models.attention.theory.limit import omega_limit
from attnphase.study.jobs.settings import Row, Settings, each, task_of


@each
def compute(cell: Settings) -> Row:
    task = task_of(cell)
    return {"status": "searched", **omega_limit(task.model, task.norm).columns("omega_limit")}
