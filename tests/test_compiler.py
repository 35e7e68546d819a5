"""Each rule of the compiler against torch, with its gradient."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

import attnphase
from attnphase.compiler import terms
from attnphase.compiler.loss import Loss
from attnphase.compiler.rules import RULES
from attnphase.compiler.tracing import trace
from attnphase.model.compiled import loss_of
from helpers import Ridge, ridge_regression, variant

C = torch.tensor([0.3, -0.2, 0.5], dtype=torch.float64)
M = torch.outer(C, C + 1)


def in_place(k, x, y):
    total = torch.zeros(len(x), 3, dtype=x.dtype)
    total[:, 1:] += x[:, :2].sin()
    total.view(len(x), 1, 3).mul_(y[:, None])
    total[:, 0] = x[:, 2]
    return total


# A class k, and fields x and y of the shape (n, 3).
CASES = [
    lambda k, x, y: (x + 2 * y, x - y, 1 - x, -x * y / (1 + y * y), torch.add(x, y, alpha=3)),
    lambda k, x, y: (x @ M, x @ C, x[:, :, None] @ y[:, None], F.linear(x, M, C), M @ x[..., None]),
    lambda k, x, y: (x.exp(), x.expm1(), x.sin(), x.cos(), x.atan(), x.erf(), x.cosh(), x.sinh()),
    lambda k, x, y: ((s := 1 + x * x).log(), s.log1p(), s.log2(), s.sqrt(), s.rsqrt(), 1 / s),
    lambda k, x, y: (x**2, x**3, x**7, (s := 1 + x * x) ** 1.5, s**-2, s**0.3, s**y, 2**x),
    lambda k, x, y: (x.tanh(), x.sigmoid(), F.softplus(x, 2), F.logsigmoid(x), x.logaddexp(y)),
    lambda k, x, y: (x.softmax(1), x.log_softmax(-1), x.logsumexp(1), x.cumsum(1), x.prod(1)),
    lambda k, x, y: (x.sum(1, keepdim=True), x.mean(-1), x.norm(dim=1), x.norm(1, dim=1)),
    lambda k, x, y: [
        f(x, y, reduction="none") for f in (F.mse_loss, F.huber_loss, F.smooth_l1_loss)
    ],
    lambda k, x, y: (
        F.cross_entropy(x, k, reduction="none"),
        F.cross_entropy(x, k, C.abs(), reduction="none"),
        F.binary_cross_entropy_with_logits(x, F.one_hot(k, 3).double(), reduction="none"),
    ),
    lambda k, x, y: (x.relu(), x.abs(), F.leaky_relu(x), x.maximum(y), x.minimum(y), x.amax(1)),
    lambda k, x, y: (x.amin(1), x.max(1).values, x.min(1).values, x.max(1).indices * y[:, 0]),
    lambda k, x, y: (x.clamp(-0.5, 1e30), x.clamp_min(0.1), x.clamp_max(C), x.sign() * y),
    lambda k, x, y: [torch.where(c, x, y * y) for c in (x < y, x > 0, x <= y, x >= 1, ~(x < y))],
    lambda k, x, y: (x * ((x < y) & (y > 0)), x * ((x < y) | (y > 0)), x.masked_fill(y > 0, 2)),
    lambda k, x, y: (x * (k == 1)[:, None], x * (k != 1)[:, None], x.gather(1, k[:, None])),
    lambda k, x, y: (x * M[k], x[torch.arange(len(k)), k], x * F.one_hot(k, 3), x[:, [2, 0]]),
    lambda k, x, y: (
        torch.cat([x, y], 1).flip(1),
        torch.stack([x, y], 2).roll(1, 1),
        x.repeat(1, 2),
    ),
    lambda k, x, y: (x.diag_embed(), (x[:, :, None] * y[:, None]).tril(), x.float().double()),
    lambda k, x, y: (
        F.gelu(x),
        F.silu(x),
        F.elu(x),
        F.layer_norm(x, (3,)),
        x.var(1),
        F.normalize(x),
    ),
    lambda k, x, y: (
        torch.linalg.solve_ex(A := M + x[:, :, None] * y[:, None] + y.diag_embed(), x).result,
        torch.linalg.solve_ex(A, M[None, :, :2]).result,
        *A.slogdet(),
    ),
    lambda k, x, y: (in_place(k, x, y), torch.einsum("na,nb,ab->n", x, y, M)),
]


def summed(case):
    def loss(k, z):
        parts = case(k, z[:, 0], z[:, 1])
        flat = torch.cat([part.reshape(len(k), -1) for part in parts], 1)
        return flat @ torch.arange(1, 1 + flat.shape[1]).double().cos()

    return loss


@pytest.mark.parametrize("case", CASES, ids=range(len(CASES)))
def test_rules_agree_with_torch(case):
    loss, examples = summed(case), [torch.tensor([0, 1]), torch.ones(2, 2, 3).double()]
    compiled = Loss((), (2, 3), lambda k, z: trace(loss, examples, [k, z])[0])

    @settings(max_examples=10, derandomize=True, deadline=None)
    @given(st.integers(0, 2**32), st.sampled_from([0.1, 1, 3]), st.integers(1, 20))
    def agree(seed, size, n):
        rng = np.random.default_rng(seed)
        k, z = rng.integers(3, size=n), torch.tensor(size * rng.normal(size=(n, 2, 3)))
        expected = loss(torch.tensor(k), z.requires_grad_())
        (slope,) = torch.autograd.grad(expected.sum(), z)
        found = compiled(k, z.detach().numpy().transpose(1, 2, 0))
        np.testing.assert_allclose(found[0], expected.detach(), rtol=1e-6, atol=1e-6)
        np.testing.assert_allclose(found[1].transpose(2, 0, 1), slope, rtol=1e-6, atol=1e-6)

    agree()


def test_every_rule_is_tried(monkeypatch):
    used = set()
    for name, rule in RULES.items():
        monkeypatch.setitem(RULES, name, lambda *x, n=name, f=rule, **k: used.add(n) or f(*x, **k))
    examples = [torch.tensor([0, 1]), torch.ones(2, 2, 3).double()]
    for case in CASES:
        Loss((), (2, 3), lambda k, z, case=case: trace(summed(case), examples, [k, z])[0])
    aliases = {"dot", "baddbmm", "addmv", "sgn", "logical_not", "logical_and", "logical_or"}
    assert RULES.keys() - used <= aliases  # each shares its function with one that is tried


@pytest.mark.parametrize("name", ["exp", "log", "tanh", "log1p"])
def test_elementary_functions_at_the_edges(name):
    edges = [np.nan, np.inf, -np.inf, 0, 1, -1, 1e-300, 1e300, 709, 710, -700, -800]
    x = np.concatenate([edges, np.linspace(-50, 50, 999), np.geomspace(1e-9, 1e9, 999)])
    loss = Loss((), (1, 1), lambda y, z: getattr(terms, name)(z.item()))
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x)
    found = loss(x, x[None, None])[0]
    np.testing.assert_allclose(found, expected, rtol=1e-13, atol=1e-14 * (name == "tanh"))


def branching(self, y, z):
    return Ridge.loss(self, y, z) if z.abs().max() >= 0 else z.sum((1, 2))


@pytest.mark.parametrize(
    "loss, cause",
    [
        (branching, "has no rule"),
        (lambda self, y, z: Ridge.loss(self, torch.tensor(y.tolist()), z), "outside torch"),
        (lambda self, y, z: Ridge.loss(self, y, z.sort(1).values), "sort has no rule"),
    ],
)
def test_what_cannot_be_traced_runs_in_torch_and_says_so(loss, cause, caplog):
    model = variant(loss=loss)
    point = attnphase.solve(2, model=model, ridge=0.1)
    assert loss_of(model()).eager and "is not compiled" in caplog.text and cause in caplog.text
    assert point.test_error == pytest.approx(ridge_regression(2, 0.1)[1], rel=2e-3)
