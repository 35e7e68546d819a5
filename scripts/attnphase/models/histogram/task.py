"""The task and the authors' protocol. It loads no torch, since the config reads it too.

Cui, Behrens, Krzakala and Zdeborová, SPOC-group/positional-and-semantic-attention.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from attnphase.model.arrays import Array

LENGTH, WORDS, CLASSES = 10, 15, 11
SOLUTIONS = ("positional", "semantic", "free")
VALIDATION = 15_000


@dataclass(frozen=True)
class Run:
    solution: str
    seed: int
    samples: int = 35_000
    epochs: int = 200
    unfreeze_epochs: int = 100


class Sequences(NamedTuple):
    """Tokens (n, LENGTH), each with how often it occurs in its sequence."""

    tokens: Array
    counts: Array


def sequences(seed: int, samples: int) -> tuple[Sequences, Sequences]:
    """To train on and to validate on, all distinct. Fewer samples are the first of more."""
    rng, total = np.random.default_rng([seed, 0]), VALIDATION + samples
    codes = rng.integers(WORDS**LENGTH, size=total + 1000)
    codes = codes[np.sort(np.unique(codes, return_index=True)[1])][:total]
    tokens = (codes[:, None] // WORDS ** np.arange(LENGTH) % WORDS).astype(np.uint8)
    counts = (tokens[:, :, None] == tokens[:, None, :]).sum(2, dtype=np.uint8)
    parts = slice(VALIDATION, None), slice(VALIDATION)
    training, validation = (Sequences(tokens[part], counts[part]) for part in parts)
    return training, validation
