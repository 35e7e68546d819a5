"""A model's observables, as means over fresh sentences or over those that it was trained on."""

from collections.abc import Mapping

from attnphase.model.arrays import Array, sentences_at_once
from attnphase.model.base import Model, has
from attnphase.model.memory import remembered

TEST, TRAIN = "test_", "train_"


@remembered(64)
def names_of(model: Model) -> list[str]:
    if not has(model, "observables"):
        return []
    from attnphase.model import calls  # it loads torch

    u, y = calls.sentences(model, calls.FEWEST, 0)
    return list(calls.observables(model, y, u.new_ones(u.shape[1], len(model.columns), len(y))))


def observed(
    model: Model, y: Array, z: Array, arguments: Array, weights: Array
) -> dict[str, float]:
    """The means, from labels and fields (n, L, R)."""
    if not names_of(model):
        return {}
    import torch

    from attnphase.model import calls

    step, sums = sentences_at_once(z.shape[1]), dict.fromkeys(names_of(model), 0.0)
    for part in (slice(first, first + step) for first in range(0, len(z), step)):
        fields = torch.tensor(z[part].transpose(1, 2, 0), dtype=torch.float64)
        for name, x in calls.observables(model, torch.tensor(y[part]), fields, arguments).items():
            sums[name] += float(weights[part] @ x.numpy())
    return sums


def on(side: str, means: Mapping[str, float]) -> dict[str, float]:
    return {side + name: x for name, x in means.items()}


def columns_of(model: Model) -> list[str]:
    return [side + name for name in names_of(model) for side in (TEST, TRAIN)]
