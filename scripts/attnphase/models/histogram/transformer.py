"""The transformer as a plain torch module: what the stacked runs are tested on."""

import torch
from torch import Tensor, nn

from attnphase.models.histogram.task import CLASSES, LENGTH, WORDS

WIDTH, HIDDEN = 64, 128
MASKED = ("tokens.weight", "positions.weight", "query.weight", "key.weight")


class Transformer(nn.Module):
    """One head, a layer norm and a perceptron: from tokens (n, 10) to logits (n, 10, 11).

    Unless the `solution` is free, tokens use the first half of the coordinates and positions the
    second, and query and key see only the half that the solution names.
    """

    halves: Tensor
    seen: Tensor

    def __init__(self, solution: str = "free") -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(WORDS, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.query, self.key, self.value = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(3))
        self.norm = nn.LayerNorm(WIDTH)
        self.hidden, self.output = nn.Linear(WIDTH, HIDDEN), nn.Linear(HIDDEN, CLASSES)
        first = torch.arange(WIDTH) < WIDTH // 2
        halves = torch.stack([first, ~first]) | (solution == "free")
        self.register_buffer("halves", halves.float(), persistent=False)
        self.register_buffer("seen", self.halves[int(solution == "positional")], persistent=False)

    def embed(self, tokens: Tensor) -> Tensor:
        return self.tokens(tokens) * self.halves[0] + self.positions.weight * self.halves[1]

    def attention(self, tokens: Tensor) -> Tensor:
        """(n, 10, 10)."""
        x = self.embed(tokens) * self.seen
        return torch.softmax(self.query(x) @ self.key(x).mT / WIDTH**0.5, dim=-1)

    def forward(self, tokens: Tensor) -> Tensor:
        mixed = self.attention(tokens) @ self.value(self.embed(tokens))
        return self.output(torch.relu(self.hidden(self.norm(mixed))))

    def masks(self) -> dict[str, Tensor]:
        """For each masked weight: 1 in the columns that it uses."""
        return dict(zip(MASKED, [*self.halves, self.seen, self.seen], strict=True))


def start(solution: str, seed: int) -> dict[str, Tensor]:
    """torch's own initial weights, which are the authors', with zeros where they are masked."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model = Transformer(solution)
    masks = model.masks()
    return {name: weight * masks.get(name, 1) for name, weight in model.state_dict().items()}
