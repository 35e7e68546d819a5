"""What is measured on a finished run."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from attnphase.models.histogram.row import HistogramRow, Scores
from attnphase.models.histogram.stack import Stack
from attnphase.models.histogram.task import LENGTH, WORDS, Run, sequences
from attnphase.models.histogram.train import Checkpoint, Weights, evaluate
from attnphase.models.histogram.transformer import MASKED, Transformer, start

FITTED = 0.98  # `converged` needs this accuracy on the run's own training set
PROBES = 4000  # sequences behind a score, whose noise is then about 0.003
SHOWN = [
    [0, 1, 2, 3, 4, 5, 6, 7, 8, 9],
    [0, 0, 0, 1, 1, 2, 3, 3, 3, 3],
    [4, 7, 4, 9, 7, 4, 2, 9, 4, 11],
]


def describe(run: Run, progress: Checkpoint, device: str) -> HistogramRow:
    trained, curve = progress["trained"], progress["curve"]
    model = Transformer(run.solution)
    model.load_state_dict(trained)
    # As the authors do, the embeddings' unused halves are zeroed again before measuring.
    masks = {name: model.masks()[name] for name in MASKED[:2]}
    unfrozen = {name: x * masks.get(name, 1) for name, x in progress["weights"].items()}
    training = torch.tensor(np.stack(sequences(run.seed, run.samples)[0]))[:, None]
    (fit,) = evaluate(Stack([trained], [run.solution], "cpu"), training)[1]
    status = "converged" if fit >= FITTED else "not_converged"
    with torch.no_grad():
        return HistogramRow(
            status=status if math.isfinite(curve[-1]["loss"]) else "diverged",
            accuracy=next(point["accuracy"] for point in curve if point["epoch"] == run.epochs),
            accuracy_unfrozen=curve[-1]["accuracy"],
            distance_trained=distance(start(run.solution, run.seed), trained),
            distance_unfrozen=distance(trained, unfrozen),
            train_accuracy=fit,
            device=torch.device(device).type,
            curve=curve,
            sequences=SHOWN,
            matrices=model.attention(torch.tensor(SHOWN)).double().round(decimals=4).tolist(),
            **scores(model.attention),
        )


def distance(first: Weights, second: Weights) -> float:
    """The sum over the tensors of each one's Euclidean norm."""
    return sum(float((first[name] - second[name]).norm()) for name in first)


def scores(attention: Callable[[Tensor], Tensor]) -> Scores:
    """How a map from tokens to attention matrices depends on meaning and on position.

    A token's twin is the same token elsewhere. Attention by meaning treats it like the token
    itself, and attention by position like any other. `semantic_score` is where between the two it
    lies: |twin − other| / (|twin − other| + |self − twin|), in mean attention.

    The dependences are shares of ‖A − uniform‖² that change when the tokens are redrawn, and when
    they are moved to other positions. They alone would not do: the positional solution is nearly
    a raised diagonal, which moves along with the tokens.
    """
    rng = np.random.default_rng(0)
    tokens, others = torch.tensor(rng.integers(WORDS, size=(2, PROBES, LENGTH)))
    A, own = attention(tokens), torch.eye(LENGTH, dtype=torch.bool)
    equal = tokens[:, :, None] == tokens[:, None, :]
    rows = (equal.sum(2) > 1) & (equal.sum(2) < LENGTH)
    itself, twin, other = (
        float(((A * among).sum(2) / among.sum(2))[rows].mean())
        for among in (own.expand_as(equal), equal & ~own, ~equal)
    )
    semantic = abs(twin - other) / (abs(twin - other) + abs(itself - twin) + 1e-12)
    order = torch.tensor(rng.random((PROBES, LENGTH))).argsort(1)
    carried = A[torch.arange(PROBES)[:, None, None], order[:, :, None], order[:, None, :]]
    spread = 2 * float((A - 1 / LENGTH).square().mean()) + 1e-12
    moved = attention(tokens.gather(1, order))
    return Scores(
        attention_self=itself,
        attention_twin=twin,
        attention_other=other,
        semantic_score=semantic,
        positional_score=1 - semantic,
        token_dependence=float((attention(others) - A).square().mean()) / spread,
        position_dependence=float((moved - carried).square().mean()) / spread,
    )
