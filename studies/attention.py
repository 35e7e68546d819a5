"""Two attentions of one's own, for `attention` and `teacher_attention`.

Each takes scores of shape (n, L, L) to matrices of that shape. Rows need not sum to one.
"""

import torch


def linear(scores: torch.Tensor) -> torch.Tensor:
    return (1 + scores) / scores.shape[-1]


def sigmoid(scores: torch.Tensor) -> torch.Tensor:
    return torch.sigmoid(scores)
