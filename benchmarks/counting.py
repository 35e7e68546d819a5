"""The histogram task: an epoch of ten stacked runs, against one of plain eager torch."""

from statistics import median

from timing import timed  # isort: skip  (first: it sets the threads)

import torch

from attnphase.models.histogram.task import SOLUTIONS, VALIDATION, Run, sequences
from attnphase.models.histogram.train import ADAM, BATCH, advance, begin
from attnphase.models.histogram.transformer import Transformer


def plain() -> None:
    model = Transformer("semantic")
    optimizer = torch.optim.Adam(model.parameters(), **ADAM)
    training, validation = ([torch.tensor(x).long() for x in y] for y in sequences(0, Run.samples))
    for batch in torch.randperm(Run.samples).split(BATCH):
        optimizer.zero_grad()
        logits = model(training[0][batch]).flatten(0, 1)
        torch.nn.functional.cross_entropy(logits, training[1][batch].flatten()).backward()
        optimizer.step()
    with torch.no_grad():
        for batch in torch.arange(VALIDATION).split(500):
            (model(validation[0][batch]).argmax(-1) == validation[1][batch]).sum()


def stacked() -> None:
    runs = [Run(solution, seed, epochs=1) for solution in SOLUTIONS[:2] for seed in range(5)]
    next(advance(runs, [begin(run) for run in runs], "cpu"))


def main() -> None:
    """In turns, since the load on a shared machine drifts. Each epoch is with its validation."""
    torch.set_flush_denormal(True)
    pairs = [(timed(plain, repeats=1), timed(stacked, repeats=1) / 10) for _ in range(3)]
    one, each = (median(times) for times in zip(*pairs, strict=True))
    print(f"histogram epoch: plain {one:.2f} s, stacked {each:.2f} s a run, {each / one:.2f} of it")


if __name__ == "__main__":
    main()
