"""Teacher and student as plain torch modules: the definition that the fast kernel is tested on."""

import torch
from torch import Tensor, nn


def attention(x: Tensor, Q: Tensor) -> Tensor:
    """S(z), the row-wise softmax of z zᵀ, with z = x Q/√d. x is (n, L, d) and Q is (d, r)."""
    z = x @ Q / Q.shape[0] ** 0.5
    return torch.softmax(z @ z.mT, dim=-1)


class Teacher(nn.Module):
    """y = [(1 − ω) S(x Q*/√d) + ω A] x."""

    Q_star: Tensor
    A: Tensor

    def __init__(self, Q_star: Tensor, A: Tensor, omega: float) -> None:
        super().__init__()
        self.register_buffer("Q_star", Q_star)
        self.register_buffer("A", A)
        self.omega = omega

    def forward(self, x: Tensor) -> Tensor:
        return ((1 - self.omega) * attention(x, self.Q_star) + self.omega * self.A) @ x


class Student(nn.Module):
    """f(x) = S((x + p) Q/√d)(x + p)."""

    p: Tensor

    def __init__(self, Q: Tensor, p: Tensor) -> None:
        super().__init__()
        self.Q = nn.Parameter(Q.clone())
        self.register_buffer("p", p)

    def forward(self, x: Tensor) -> Tensor:
        tokens = x + self.p
        return attention(tokens, self.Q) @ tokens

    def risk(self, x: Tensor, y: Tensor, ridge: float) -> Tensor:
        """R(Q) = Σ ‖y − f(x)‖²/(2d) + λ ‖Q‖²/2, a sum over the sentences."""
        return ((y - self(x)) ** 2).sum() / (2 * x.shape[-1]) + ridge * (self.Q**2).sum() / 2
