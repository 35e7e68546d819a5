"""State evolution as docs/model.md has it, by damped iteration, and with none of our solver."""

import numpy as np
import torch
from scipy.stats import qmc


class Normals:
    """Stands in for `attnphase.Random`, for models that draw only normals."""

    def __init__(self, n):
        self.n, self.x = n, torch.tensor(qmc.MultivariateNormalQMC(np.zeros(24), rng=1).random(n))

    def normal(self, *shape):
        taken, self.x = self.x.tensor_split([int(np.prod(shape))], 1)
        return taken.reshape(self.n, *shape).clone()


def minimise(model, y, mu, W, z):
    """The inner problem, by gradient descent from z. It gives z and M."""
    step = torch.linalg.inv(W + 0.6 * model.sigma**2 * torch.eye(len(W)))
    for _ in range(12):
        z = z.detach().requires_grad_()
        M = ((z - mu) @ W * (z - mu)).sum((1, 2)) / 2 + model.loss(y, z)
        z = z - torch.autograd.grad(M.sum(), z)[0] @ step
    return z.detach(), M.detach()


def solve(model, alpha, ridge, start, nodes=2**13, rounds=40):
    """From a, whose zeros are held. It follows one minimum of each inner problem."""
    a, random, s2 = torch.tensor(start, dtype=torch.float64), Normals(nodes), model.sigma**2
    (u, y), free, eye = model.draw(random), a != 0, torch.eye(len(a), dtype=torch.float64)
    xi = random.normal(u.shape[1], len(a))
    u, y, xi = torch.cat([u, u]), torch.cat([y, y]), torch.cat([xi, -xi])
    B2, V, z = 0.02 * eye, 5 * eye, u @ a.T

    def mean(first, second):
        return alpha * torch.einsum("nla,nlb->ab", first, second) / len(u)

    for _ in range(rounds):
        values, vectors = torch.linalg.eigh(B2)
        B, W = vectors * values.sqrt() @ vectors.T, V.inverse()
        mu = u @ a.T + xi @ B
        z, M = minimise(model, y, mu, W, z)
        f = (z - mu) @ W
        V_hat = -mean(f, xi) @ B.inverse()
        loss = (
            alpha * M.mean() - (W @ B2).trace() / 2 + ridge * ((a**2).sum() + B2.trace() / s2) / 2
        )
        stiffness = (
            ridge + W.diagonal()[:, None] * mean(u, u).diagonal()
        )  # V⁻¹ bounds M's curvature
        a = a + free * (mean(f, u) - ridge * a) / stiffness
        V = (V + s2 * (ridge * eye + s2 * (V_hat + V_hat.T) / 2).inverse()) / 2
        B2 = (B2 + V @ mean(f, f) @ V) / 2
    column = torch.linalg.eigh(a @ a.T)[1][:, -1:]  # the one that has not collapsed
    signs, moved = xi[..., :1].sign(), [z, z]
    for _ in range(4):
        moved = [
            minimise(model, y, mu + 1e-3 * k * signs @ column.T, W, moved[k])[0] for k in (0, 1)
        ]
    response = (moved[1] - moved[0]) @ column / 1e-3 - signs  # V ∂f/∂μ, on a vector of signs
    fresh_u, fresh_y = model.draw(random := Normals(2**16))
    fresh_z = fresh_u @ a.T + random.normal(u.shape[1], len(a)) @ B
    return {
        "train_loss": loss.item(),
        "test_error": model.error(fresh_y, fresh_z).mean().item(),
        "a": a.numpy(),
        "b2": B2.diagonal().numpy(),
        "replicon": mean(response, response).trace().item(),
    }
