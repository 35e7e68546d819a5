"""The cell of the attention family's limit in ω."""

from attnphase.models.attention.theory.limit import omega_limit
from attnphase.study.jobs.settings import Row, Settings, each, task_of


@each
def compute(cell: Settings) -> Row:
    return {"status": "searched", **omega_limit(task_of(cell).model).columns("omega_limit")}
