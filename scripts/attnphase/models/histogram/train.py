"""Train a solution, then unfreeze it. Runs with one schedule and one progress share their steps.

All randomness is set by the seed and the epoch, so a run goes on from its `Checkpoint` alone.
"""

from collections.abc import Iterator, Sequence
from typing import Any, TypedDict

import numpy as np
import torch
from torch import Tensor

from attnphase.models.histogram.stack import Stack
from attnphase.models.histogram.task import Run, sequences
from attnphase.models.histogram.transformer import MASKED, start
from attnphase.progress import doing, reached

BATCH, STEP, NOISE = 32, 1e-3, 1e-3
ADAM: dict[str, Any] = {"lr": STEP, "betas": (0.9, 0.98), "eps": 1e-9}
JUDGED_AT_ONCE = 100  # sequences of each run: their hidden layer stays in the cache
Weights = dict[str, Tensor]


class Checkpoint(TypedDict):
    """All of one run after `epoch` epochs of both stages together."""

    epoch: int
    weights: Weights
    trained: Weights  # as they last were in the first stage
    adam: list[Weights]
    curve: list[dict[str, float]]


def begin(run: Run) -> Checkpoint:
    weights = start(run.solution, run.seed)
    return Checkpoint(epoch=0, weights=weights, trained=weights, adam=[], curve=[])


def is_done(run: Run, progress: Checkpoint) -> bool:
    return progress["epoch"] == run.epochs + run.unfreeze_epochs


def advance(
    runs: Sequence[Run], progress: list[Checkpoint], device: str
) -> Iterator[list[Checkpoint]]:
    """To the end of the present stage, with the progress at each point of the learning curve."""
    run, done = runs[0], progress[0]["epoch"]
    frozen = done < run.epochs
    weights = [own["weights"] for own in progress]
    if done == run.epochs:
        weights = [_shaken(own, each.seed) for own, each in zip(weights, runs, strict=True)]
    stack = Stack(weights, [each.solution if frozen else "free" for each in runs], device)
    optimizer = _adam(stack, progress) if frozen else torch.optim.SGD(stack.weights.values(), STEP)
    drawn = [sequences(each.seed, run.samples) for each in runs]
    training, validation = (
        torch.tensor(np.stack(x, 1), device=device) for x in zip(*drawn, strict=True)
    )
    first, count = (0, run.epochs) if frozen else (run.epochs, run.unfreeze_epochs)
    # Validation costs as much as training on a few thousand sequences.
    every = max(1, min(count // 20, Run.samples // run.samples))
    for epoch in range(done + 1, first + count + 1):
        doing(f"in epoch {epoch} of {run.epochs + run.unfreeze_epochs}")
        reached((epoch - 1) / (run.epochs + run.unfreeze_epochs))
        train_loss = _epoch(stack, optimizer, training, [each.seed for each in runs], epoch)
        if (epoch - first) % every and epoch < first + count:
            continue
        loss, accuracy = evaluate(stack, validation)
        for k, own in enumerate(progress):
            point = {"train_loss": train_loss[k], "loss": loss[k], "accuracy": accuracy[k]}
            own["epoch"], own["weights"] = epoch, stack.of(k)
            own["curve"].append({"epoch": epoch, **point})
            if frozen:
                own["trained"], own["adam"] = own["weights"], _moments(optimizer, k)
        yield progress


@torch.no_grad()
def evaluate(stack: Stack, data: Tensor) -> tuple[list[float], list[float]]:
    """Each run's loss and accuracy per position, on tokens and counts (2, runs, n, 10)."""
    losses, hits = [], []
    for tokens, counts in data.split(JUDGED_AT_ONCE, dim=2):
        loss, logits = stack.judge(tokens, counts)
        losses.append(loss * counts[0].numel())
        chosen = logits.gather(1, counts.flatten(1).long()[:, None])[:, 0]
        hits.append((chosen == logits.amax(1)).sum(1))
    loss, accuracy = (torch.stack(x).double().sum(0) / data[0, 0].numel() for x in (losses, hits))
    return loss.tolist(), accuracy.tolist()


def _epoch(
    stack: Stack, optimizer: torch.optim.Optimizer, data: Tensor, seeds: list[int], epoch: int
) -> list[float]:
    """One pass in each run's own order. It gives their mean losses."""
    n = data.shape[2]
    orders = [np.random.default_rng([seed, 1, epoch]).permutation(n) for seed in seeds]
    shuffled = torch.stack([data[:, k, order] for k, order in enumerate(orders)], 1)
    total = torch.zeros(len(seeds), dtype=torch.float64, device=data.device)
    for tokens, counts in shuffled.split(BATCH, dim=2):
        optimizer.zero_grad()
        losses = stack.judge(tokens, counts)[0]
        losses.sum().backward()
        optimizer.step()
        total += losses.detach() * tokens.shape[1]
    return (total / n).tolist()


def _adam(stack: Stack, progress: list[Checkpoint]) -> torch.optim.Adam:
    optimizer = torch.optim.Adam(stack.weights.values(), fused=True, **ADAM)
    saved = optimizer.state_dict()
    for index, each in enumerate(zip(*(own["adam"] for own in progress), strict=True)):
        moments = {name: torch.stack([own[name] for own in each]) for name in each[0]}
        saved["state"][index] = moments | {"step": each[0]["step"].clone()}
    optimizer.load_state_dict(saved)
    return optimizer


def _moments(optimizer: torch.optim.Optimizer, run: int) -> list[Weights]:
    return [
        {name: (x if name == "step" else x[run]).cpu().clone() for name, x in state.items()}
        for _, state in sorted(optimizer.state_dict()["state"].items())
    ]


def _shaken(weights: Weights, seed: int) -> Weights:
    """With noise on the weights that were masked."""
    rng = np.random.default_rng([seed, 2])
    noise = {name: NOISE * rng.standard_normal(weights[name].shape, np.float32) for name in MASKED}
    return weights | {name: weights[name] + torch.from_numpy(x) for name, x in noise.items()}
