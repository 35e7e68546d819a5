"""Teacher and student as plain torch modules: what the fast kernels are tested on."""

import torch
from torch import Tensor, nn

from attnphase.models.attention.attention import Attention
from attnphase.models.attention.model import lower_rows

PAPERS = Attention()


def attention(x: Tensor, Q: Tensor, form: Attention = PAPERS) -> Tensor:
    """S(z) of shape (n, L, L), with z = x Q/√d. x is (n, L, d) and Q is (d, R)."""
    z = x @ Q / Q.shape[0] ** 0.5
    return form.matrix(z.movedim((-2, -1), (0, 1)), torch).movedim((0, 1), (-2, -1))


class TeacherModule(nn.Module):
    """y = [(1 − ω) S(√β* x Q*/√d) + ω A] x, where β* is `sharpness`."""

    Q_star: Tensor
    A: Tensor

    def __init__(
        self,
        Q_star: Tensor,
        A: Tensor,
        omega: float,
        form: Attention = PAPERS,
        sharpness: float = 1.0,
    ) -> None:
        super().__init__()
        self.register_buffer("Q_star", Q_star)
        self.register_buffer("A", lower_rows(A) if form.causal else A)
        self.omega, self.form, self.sharpness = omega, form, sharpness

    def forward(self, x: Tensor) -> Tensor:
        """The labels without any `score_noise`."""
        S = attention(x, self.sharpness**0.5 * self.Q_star, self.form)
        return ((1 - self.omega) * S + self.omega * self.A) @ x


class StudentModule(nn.Module):
    """f(x) = S((x + p) Q/√d)(x + p)."""

    p: Tensor

    def __init__(self, Q: Tensor, p: Tensor, form: Attention = PAPERS) -> None:
        super().__init__()
        self.form = form
        self.Q = nn.Parameter(Q.clone())
        self.register_buffer("p", p)

    def forward(self, x: Tensor) -> Tensor:
        tokens = x + self.p
        return attention(tokens, self.Q, self.form) @ tokens

    def risk(self, x: Tensor, y: Tensor, ridge: float) -> Tensor:
        """R(Q) = Σ ‖y − f(x)‖²/(2d) + λ ‖Q‖²/2, a sum over the sentences."""
        return ((y - self(x)) ** 2).sum() / (2 * x.shape[-1]) + ridge * (self.Q**2).sum() / 2
