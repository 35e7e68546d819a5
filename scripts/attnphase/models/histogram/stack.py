"""Several transformers in one batched step.

An input is a token's embedding plus a position's. So all 150 are sums of two of 25 vectors, and
only those are projected. Attention then mixes counts of the 25, and the layer norm and the hidden
layer act on those counts through small matrices.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from attnphase.models.histogram.task import CLASSES, LENGTH, WORDS
from attnphase.models.histogram.transformer import WIDTH, Transformer

EPSILON = 1e-5  # nn.LayerNorm's


class Stack:
    """`weights` are those of `Transformer`, with a first axis for the runs.

    The last bias is padded. An optimizer rounds the ragged end of a tensor in another way, and a
    run's numbers would then depend on its place in the stack.
    """

    def __init__(
        self, weights: Sequence[Mapping[str, Tensor]], solutions: Sequence[str], device: str
    ) -> None:
        self.weights = {
            name: torch.stack([own[name] for own in weights]).to(device) for name in weights[0]
        }
        self.weights["output.bias"] = pad(self.weights["output.bias"], (0, WIDTH - CLASSES))
        for weight in self.weights.values():
            weight.requires_grad_()
        with torch.random.fork_rng(devices=[]):
            models = [Transformer(solution) for solution in solutions]
        kind = (torch.arange(WORDS + LENGTH) >= WORDS).long()
        self.used = torch.stack([model.halves[kind] for model in models]).to(device)
        self.seen = torch.stack([model.seen[None] for model in models]).to(device)
        eye = torch.eye(WORDS + LENGTH, device=device)
        self.inputs = (eye[:WORDS, None] + eye[WORDS:]).flatten(0, 1)
        self.places = torch.arange(LENGTH, device=device)

    def logits(self, tokens: Tensor) -> Tensor:
        """From tokens (runs, n, 10) to logits (runs, 11, 10 n)."""
        w, runs = self.weights, len(tokens)
        E = torch.cat([w["tokens.weight"], w["positions.weight"]], 1) * self.used
        seen = E * self.seen
        pairs = (seen @ w["query.weight"].mT) @ (seen @ w["key.weight"].mT).mT / WIDTH**0.5
        X = self.inputs[(LENGTH * tokens.long() + self.places).flatten(0, 1)]
        queries = (X.view(runs, -1, len(E[0])) @ pairs).view_as(X)
        # Softmax is quick only along an axis that has many entries after it.
        scores = torch.bmm(queries, X.mT).view(runs, -1, LENGTH).mT.contiguous()
        A = scores.softmax(1).mT.reshape(-1, LENGTH, LENGTH)
        mix = torch.bmm(A, X).view(runs, -1, len(E[0]))

        values = E @ w["value.weight"].mT
        values = values - values.mean(2, keepdim=True)
        variance = ((mix @ (values @ values.mT / WIDTH)) * mix).sum(2, keepdim=True)
        normed = pad(mix / (variance + EPSILON).sqrt(), (0, 1), value=1.0)  # the 1 takes the biases
        rows = torch.cat([values * w["norm.weight"][:, None], w["norm.bias"][:, None]], 1)
        first = w["hidden.weight"] @ rows.mT + pad(w["hidden.bias"][..., None], (len(E[0]), 0))
        hidden = torch.bmm(first, normed.mT).relu_()
        return torch.baddbmm(w["output.bias"][:, :CLASSES, None], w["output.weight"], hidden)

    def judge(self, tokens: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
        """Each run's mean cross-entropy, and its logits."""
        logits = self.logits(tokens)
        return cross_entropy(logits, counts.flatten(1).long(), reduction="none").mean(1), logits

    def of(self, run: int) -> dict[str, Tensor]:
        """One run's weights, on the host."""
        own = {name: weight[run].detach().cpu().clone() for name, weight in self.weights.items()}
        return own | {"output.bias": own["output.bias"][:CLASSES]}
