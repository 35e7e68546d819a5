"""The cell of the attention family's limit in ω."""

from attnphase.models.attention.theory.limit import omega_limit
from attnphase.study.jobs.settings import Row, Settings, each, task_of


@each
def compute(cell: Settings) -> Row:
    task = task_of(cell)
    found = omega_limit(task.model, task.norm, cell["effort"])
    return {"status": "searched", **found.columns("omega_limit")}
