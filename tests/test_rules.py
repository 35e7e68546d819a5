"""Each rule of the compiler, with each of its arguments, against torch's values and slopes."""

import inspect
import math

import numpy as np
import pytest
import scipy.special
import torch
from torch.nn import functional as F

from attnphase.compiler import operations, special, terms
from attnphase.compiler.derivatives import gradient
from attnphase.compiler.loss import Loss
from attnphase.compiler.machine import Routine, run
from attnphase.compiler.rules import RULES
from attnphase.compiler.terms import Graph, Untraceable
from attnphase.compiler.tracing import trace

C = torch.tensor([0.25, -0.5, 2], dtype=torch.float64)
M = torch.outer(C, C + 1) + torch.eye(3)
EXAMPLES = [torch.tensor([0, 1]), torch.ones(2, 2, 3).double()]
SIZES = [2**-332, 2**-43, 2**-10, 1, 8, 32, 2**10, 2**33]
NONE = {"reduction": "none"}


def in_place(x, y):
    total = torch.zeros(len(x), 3, dtype=x.dtype)
    total[:, 1:] += x[:, :2].sin()
    total.view(len(x), 1, 3).mul_(y[:, None])
    total[:, 0] = x[:, 2]
    total[y > 0] = 0.1
    total[:, 1].fill_(0.3)
    return total, x.clone().zero_(), torch.zeros(x.shape, dtype=torch.long).copy_(x.clamp(-9, 9))


def written(x, index, value):
    x = x.clone()
    x[index] = value
    return x


def outer(x, y):
    return x[:, :, None] * y[:, None]


def attention(x, y, *heads, **options):
    q, v = (z.reshape(len(z), *heads, 3, 1) for z in (x, y))
    return F.scaled_dot_product_attention(q, q, v, **options)


# Of a class k from 0 to 2, and fields x and y of the shape (n, 3). These keep that shape, and so
# can be composed.
ENTRYWISE = [
    "x + y; x - y; 1 - x; -x; x * y; x / y; x / 10; 1 / x; x.add(y, alpha=3); x.sub(y, alpha=3)",
    "torch.rsub(x, y, alpha=2); x.sqrt(); x.rsqrt(); x.exp(); x.expm1(); x.sinh(); x.cosh()",
    "x.log(); x.log1p(); x.log2(); x.log10(); x.sin(); x.cos(); x.atan(); x.atan2(y)",
    "x**0; x**2; x**3; x**7; x**-2; x**0.5; x**1.5; x**-1.5; x**0.3; x**2.2; x**y; 2**x",
    "x.abs() ** 1.5; x.relu() ** 1.5; x.relu() ** 1.1; x.relu().sqrt(); x * (-1) ** k[:, None]",
    "x.tanh(); x.sigmoid(); F.logsigmoid(x); x.logaddexp(y); x.erf(); x.erfc()",
    "F.softplus(x); F.softplus(x, beta=2); F.softplus(x, beta=-1); F.softplus(x, threshold=1)",
    "torch.special.entr(x); torch.xlogy(x, y); torch.xlogy(2, x); torch.special.ndtr(x)",
    "F.elu(x); F.elu(x, alpha=0.3); F.selu(x); F.celu(x, 2); F.gelu(x); F.silu(x); F.mish(x)",
    "torch.ops.aten.elu(x, 1, 1, 2); F.gelu(x, approximate='tanh'); F.softsign(x); F.tanhshrink(x)",
    "x.relu(); x.abs(); F.leaky_relu(x); F.leaky_relu(x, -1); F.leaky_relu(x, 3); F.relu6(x)",
    "F.hardtanh(x); F.hardtanh(x, 0, 2); x.maximum(y); x.minimum(y); x.max(y); x.maximum(C)",
    "x.clamp(-1, 2); x.clamp(min=0); x.clamp(max=0); x.clamp(1, -1); x.clamp_min(0)",
    "x.clamp_max(1)",
    "x.clamp(min=y); x.clamp(max=y); x.clamp(y, y + 1); x.clamp_min(y); x.clamp_max(y)",
    "F.threshold(x, 1, -2); F.hardshrink(x, 1); F.softshrink(x, 1); F.prelu(x, C)",
    "F.hardswish(x); x.lerp(y, 0.3); x.addcmul(x, y, value=2); x.nan_to_num(0, 1)",
    "(x < y) * x; (x > y) * x; (x <= y) * x; (x >= 1) * x; (x == y) * x; (x != 0) * y",
    "~(x < y) * y",
    "((x < y) & (y > 0)) * x; ((x < y) | (y > 0)) * x; ((x < y) ^ (y > 0)) * x",
    "((x > 0) + (y > 0)) * x; x.bool() * y; x.logical_and(y) * x; x.logical_xor(y) * x",
    "x.log().isnan() * y; x.isinf() * y; x.isposinf() * y; x.isneginf() * y; x.isfinite() * y",
    "x.sign() * y; x.sgn() * y; x.floor() * y; x.ceil() * y; (x / 2).round() * y; x.trunc() * y",
    "torch.where(x < y, x, y * y); x.masked_fill(y > 0, 2); x.clamp(-9, 9).long() * y",
    "x.cumsum(1); x.cumprod(1)",
    "x.softmax(1); x.log_softmax(-1); x.sort(1)[0]; x.sort(descending=True)[0]",
    "x.masked_fill(y > 0, -math.inf).softmax(1); x.masked_fill(C < 0, -math.inf).softmax(1)",
    "F.layer_norm(x, (3,), C, C); F.rms_norm(x, (3,), eps=0.1); F.normalize(x); x @ M; x.flip(1)",
    "F.mse_loss(x, y, **NONE); F.l1_loss(x, y, **NONE); F.huber_loss(x, y, delta=2, **NONE)",
    "F.smooth_l1_loss(x, y, beta=2, **NONE); F.smooth_l1_loss(x, y, beta=0, **NONE)",
    "x * M[k]; x * M[-k]; x * C[k - 3][:, None]; x * F.one_hot(k, 3); x * F.embedding(k, M)",
    "x * M.index_select(0, k); x * M[:, k].T; x.gather(1, y.argsort(dim=1, stable=True))",
    "x.scatter(1, k[:, None], 2.0); x.scatter(1, y.argsort(1), y); x.roll(1, 1)",
]
OTHERS = [
    "x.sum(1); x.sum(-1, keepdim=True); outer(x, y).sum((1, 2))",
    "(x > 0).sum(1, dtype=torch.float64)",
    "x.detach().clamp(-9, 9).sum(1, dtype=torch.long); x.mean(1); x.mean(1, keepdim=True)",
    "x.prod(1, True)",
    "x.amax(1); x.amin(1, keepdim=True); x.amax(1, True); x.amin(1); outer(x, y).amax((1, 2))",
    "x.max(1)[0]; x.max(1, True)[1]; x.min(1)[1]; x.min(1, True)[0]",
    "x.argmax(1); x.argmin(1, keepdim=True); x.argmax(1, True); x.argmin(1)",
    "x.sort(1)[1]; outer(x, y).sort(1, True)[1]; outer(x, y).sort(dim=1, stable=True)[0]",
    "x.topk(1)[0]; x.topk(2)[0].sum(1); x.topk(2, largest=False)[0]",
    "x[:, :, None].topk(2, dim=1)[0]",
    "x.topk(2)[1]; x.topk(1, largest=False)[1]; x.masked_fill(x < x.topk(2)[0][:, 1:], -9)",
    "(x > 0).any((1,)); (x > 0).all((1,)); x.any(1, True); x.all(1, keepdim=True)",
    "x.logsumexp(1, True)",
    "x.logsumexp(1); x.masked_fill(y > 0, -math.inf).logsumexp(1)",
    "x.masked_fill(C < 0, -math.inf).amax(1)",
    "x.masked_fill(y > 0, -math.inf).amax(1); x.masked_fill(y > 0, -math.inf).logaddexp(y)",
    "x.masked_fill(C < 0, -math.inf).logaddexp(y); y.logaddexp(x.masked_fill(C < 0, -math.inf))",
    "x.var(1); x.var(1, correction=0, keepdim=True); x.std(1)",
    "x.std(1, correction=0, keepdim=True)",
    "torch.stack(torch.var_mean(x, 1, correction=0.5, keepdim=True), 1)",
    "torch.stack(torch.std_mean(x, 1, correction=0, keepdim=True), 1); torch.std_mean(x, 1)[0]",
    "x.norm(dim=1); x.norm(1, dim=1); x.norm(3, 1, True); x.norm(1.5, 1); x.norm(math.inf, 1)",
    "x @ C; outer(x, y) @ x[..., None]; F.linear(x, M, C)",
    "torch.addmm(y, x, M, beta=2, alpha=3); torch.addmv(y[:, 0], x, C, beta=2, alpha=3)",
    "torch.baddbmm(y[:, None], x[:, None], outer(x, y), beta=2, alpha=3); F.glu(x[:, :2])",
    "torch.einsum('na,nb,ab->n', x, y, M); x.diag_embed(); outer(x, y).tril(); x.repeat(1, 2)",
    "torch.cat([x, y], 1); torch.stack([x, y], 2); x[:, [2, -3]]; F.pad(x, (1, 0), value=2.0)",
    "x[torch.arange(len(k)), k]; outer(x, y)[torch.arange(len(k)), k, -k]; x.gather(1, k[:, None])",
    "outer(x, y)[torch.arange(len(k)), :, k]; in_place(x, y)[0]; in_place(x, y)[1]",
    "in_place(x, y)[2]",
    "written(x, (slice(None), C > 0), -math.inf); written(x, (torch.arange(len(k)), -k), y[:, 0])",
    "written(outer(x, y), (slice(None), M > 0), 2.0); written(x, (slice(None), [2, 0]), y[:, 1:])",
    "F.binary_cross_entropy(x.sigmoid(), (y > 0).double(), C.abs(), **NONE)",
    "F.cross_entropy(x, k, **NONE); F.cross_entropy(x, k, C.abs(), ignore_index=2, **NONE)",
    "F.cross_entropy(x, k.masked_fill(k == 1, -100), label_smoothing=0.1, **NONE)",
    "F.nll_loss(outer(x, y), k[:, None].expand(-1, 3), C.abs(), ignore_index=1, **NONE)",
    "F.binary_cross_entropy_with_logits(x, (y > 0).double(), C.abs(), pos_weight=C**2, **NONE)",
    "F.margin_ranking_loss(x, y, y.sign(), margin=1, **NONE)",
]
# These reduce over a whole tensor, and so take one sentence at a time.
WHOLE = [
    "x.max(); x.min(); x.argmax(); x.argmin(keepdim=True); x.sum(); x.std(); x[0] @ y[0]",
    "F.mse_loss(x, y, reduction='sum'); F.huber_loss(x, y)",
    "F.smooth_l1_loss(x, y, reduction='sum')",
    "F.binary_cross_entropy(x.tanh() ** 2 / 2, y.tanh() ** 2, reduction='sum')",
    "F.binary_cross_entropy_with_logits(x, (y > 0).double()); F.multi_margin_loss(x.tanh(), k)",
]
# Torch rounds these to single precision.
SINGLE = ["x.float().double(); F.hardsigmoid(x)"]
# At large fields torch's own formula cancels, or the matrix is singular to rounding.
MODERATE = [
    "attention(x, y); attention(x, y, 1); attention(x, y, 1, is_causal=True, scale=0.5)",
    "attention(x, y, attn_mask=outer(y, y) > 0); attention(x, y, 1, attn_mask=M)",
    "F.cosine_similarity(x, y)",
    "F.multi_margin_loss(x, k, **NONE); F.multi_margin_loss(x, k, 2, 2, C.abs(), **NONE)",
    "torch.special.log_ndtr(x); torch.distributions.Normal(y, x.tanh().exp()).log_prob(x)",
    "torch.linalg.solve(M + outer(x, x), y); torch.linalg.solve(M + outer(x, x), M[None, :, :2])",
    "torch.linalg.inv(M + outer(x, x)); torch.stack((M + outer(x, x)).flip(1).slogdet(), 1)",
]


def split(lines):
    return [text for line in lines for text in line.split("; ")]


def function_of(text):
    def function(k, z):
        return eval(text, globals() | {"k": k, "x": z[:, 0], "y": z[:, 1]}).double()

    def one_by_one(k, z):
        return torch.stack([function(*x) for x in zip(k.split(1), z.split(1), strict=True)])

    return one_by_one if text in split(WHOLE) else function


def traced(text):
    """The graph's k and z, and the terms of the first sentence's results."""
    graph = Graph()
    k, z = graph.variables(), graph.variables(2, 3)
    return k, z, np.ravel(trace(function_of(text), EXAMPLES, [k.terms, z.terms])[0])


def compiled(text, k, z):
    """The results (n, some), and their slopes (n, some, 2, 3)."""
    of_k, of_z, results = traced(text)
    graph = of_k.terms.item().graph
    values, slopes = graph.variables(len(results)), graph.variables(len(results), 2, 3)
    jacobian = np.array([gradient(x, of_z.terms) for x in results])
    routine = Routine(graph, [(values, results), (slopes, jacobian)])
    found = run([routine], [(of_k, k), (of_z, z.transpose(1, 2, 0))], [values, slopes])
    return [np.moveaxis(x, -1, 0) for x in found]


def in_torch(text, k, z):
    z = torch.tensor(z, requires_grad=True)
    values = function_of(text)(torch.tensor(k), z).reshape(len(k), -1)
    slopes = torch.zeros(*values.shape, 2, 3, dtype=z.dtype)
    for j in range(values.shape[1] if values.requires_grad else 0):
        slopes[:, j] = torch.autograd.grad(values[:, j].sum(), z, retain_graph=True)[0]
    slopes[~values.isfinite()] = math.nan
    return values.detach().numpy(), slopes.numpy()


def sentences(sizes, infinite=True, count=12):
    """At each size: normal fields, whole multiples with ties and zeros, and some with ±∞."""
    rng, shape = np.random.default_rng(0), (count, 2, 3)
    patterns = [rng.normal(size=shape), rng.integers(-3, 4, shape), rng.integers(-1, 2, shape)]
    patterns += [np.multiply.outer([0, 1, -1], np.ones((2, 3)))]
    if infinite:
        endless = rng.choice([np.inf, -np.inf, 0], shape, p=[0.15, 0.15, 0.7])
        patterns += [rng.normal(size=shape) + endless]
    z = np.concatenate([size * x for size in sizes for x in patterns])
    return rng.integers(3, size=len(z)), z, np.repeat(sizes, len(z) // len(sizes))


def assert_as_in_torch(text, k, z, sizes, precision=1e-13):
    """Where torch gives NaN, anything goes. It does so for a slope that is 0 × ∞, say."""
    pairs = zip(compiled(text, k, z), in_torch(text, k, z), (sizes, 1 + 0 * sizes), strict=True)
    for found, expected, least in pairs:
        found, expected = found.reshape(len(k), -1), expected.reshape(len(k), -1)
        typical = np.maximum(least, np.abs(np.nan_to_num(expected, posinf=0, neginf=0)).max(1))
        slack = (precision * typical + 1e-15 * sizes * typical)[:, None] + 1e-10 * np.abs(expected)
        with np.errstate(invalid="ignore"):
            is_near = np.isfinite(expected) & (np.abs(found - expected) <= slack)
        for j in np.flatnonzero(~(is_near | (found == expected) | np.isnan(expected)).all(1)):
            pytest.fail(f"{text}\nat k = {k[j]} and {z[j]}\nis {found[j]},\nnot {expected[j]}")


CASES = split(ENTRYWISE + OTHERS + WHOLE + SINGLE + MODERATE)


@pytest.mark.parametrize("text", CASES)
def test_an_operation_has_torchs_values_and_slopes(text):
    if text in split(SINGLE):
        return assert_as_in_torch(text, *sentences(SIZES[1:]), precision=1e-7)
    if text in split(MODERATE):
        return assert_as_in_torch(text, *sentences(SIZES[2:5], False), precision=1e-11)
    k, z, sizes = sentences(SIZES)
    if "topk" in text:  # torch does not say how it breaks a tie of only some entries
        keep = np.array([len(set(x)) != 2 for x in z[:, 0]])
        k, z, sizes = k[keep], z[keep], sizes[keep]
    assert_as_in_torch(text, k, z, sizes)


@pytest.mark.parametrize("seed", range(60))
def test_operations_composed_at_random_have_them_too(seed):
    """Each step is bounded, so that its rounding is not magnified past the tolerance."""
    rng, text = np.random.default_rng(seed), "x"
    for step in rng.choice(split(ENTRYWISE), 4):
        other = rng.choice(["y", "x", "y.flip(1)"])
        text = f"(lambda x, y: ({step}).double().clamp(-9, 9))({text}, {other})"
    k, z, sizes = sentences([1], False, 100)
    # An infinite slope times the zero of another step is NaN, or not, by the order of the product.
    keep = ~np.isinf(in_torch(text, k, z)[1]).any((1, 2, 3))
    assert keep.sum() > 50
    assert_as_in_torch(text, k[keep], z[keep], sizes[keep], precision=1e-9)


def test_every_rule_is_tried_with_each_of_its_arguments(monkeypatch):
    tried, applied = {name: set() for name in RULES}, operations.applied

    def noted(op, given, named, entries):
        optional = operations._arguments(op, given, named)[1]
        name = operations.name_of(op).replace("bitwise_", "logical_")
        changed = {key for key, (x, usual) in optional.items() if torch.is_tensor(x) or x != usual}
        tried.setdefault(name, set()).update(changed, ["called"])
        return applied(op, given, named, entries)

    monkeypatch.setattr(operations, "applied", noted)
    for text in CASES:
        traced(text)
    for name, rule in RULES.items():
        packet = getattr(torch.ops.aten, name)
        schemas = [getattr(packet, x)._schema for x in packet.overloads()]
        optional = {x.name for schema in schemas for x in schema.arguments if x.has_default_value()}
        assert {"called"} | optional & set(inspect.signature(rule).parameters) <= tried[name], name


@pytest.mark.parametrize(
    "text, cause",
    [
        ("x.div(y, rounding_mode='floor')", "div has no rule for its argument rounding_mode"),
        ("x.round(decimals=1)", "round has no rule for its argument decimals"),
        ("x.topk(2, sorted=False)[0]", "topk has no rule for its argument sorted"),
        (
            "x.scatter(1, k[:, None], 2.0, reduce='add')",
            "scatter has no rule for its argument reduce",
        ),
        ("F.embedding(k, M, padding_idx=0)", "embedding has no rule for its argument padding_idx"),
        ("torch.linalg.solve(M + x[:, None], outer(x, y), left=False)", "its argument left"),
        ("torch.add(x, y, out=torch.empty(2, 3).double())", "add has no rule for its argument out"),
        ("x.norm(0.5, 1)", "no rule for ord=0.5"),
        ("F.nll_loss(x, k)", "only for reduction='none'"),
        ("k & 1", "bitwise_and has no rule for integers"),
        ("x.half()", "converts to torch.float16"),
        ("(x > 0).view(torch.uint8) - 1", "view has no rule"),
        ("x.softmax(1, dtype=torch.bfloat16)", "converts to torch.bfloat16"),
        ("x[x > 0]", "at line 1 of <string>, it indexes with a mask"),
        ("x if x.sum() > 0 else y", "turns a tensor into a Python number"),
        ("torch.tensor(x.tolist())", "outside torch, by way of tolist"),
        ("torch.from_numpy(np.sin(x.numpy()))", "outside torch, by way of numpy"),
        ("x.lgamma()", "lgamma has no rule"),
        ("x.median(1)[0]", "median has no rule"),
        ("x.repeat(1, 30).sort(1)[0]", "sorts too many entries"),
    ],
)
def test_what_a_rule_does_not_implement_is_refused_with_its_cause(text, cause):
    with pytest.raises(Untraceable, match=cause):
        traced(text)


@pytest.mark.parametrize("text", ["C[2 * k]", "C[-2 * k]", "x.gather(1, 2 * k[:, None])"])
def test_an_index_out_of_range_gives_no_number(text):
    k, z, _ = sentences([1], False)
    assert (np.isnan(compiled(text, k, z)[0][:, 0]) == (k == 2)).all()


def loss_of(text):
    return Loss((), (2, 3), lambda k, z: trace(function_of(text), EXAMPLES, [k, z])[0].sum())


@pytest.mark.parametrize(
    "text",
    [
        "(x.relu() > 0) * y",
        "x.relu().sign() * y",
        "(x == x.amax(1, True)) * y",
        "y.masked_fill(x < x.topk(2)[0][:, 1:], 0)",
        "x.clamp(max=1).floor() * y",
    ],
)
def test_a_comparison_sees_no_rounded_kink(text):
    loss, (k, z, _) = loss_of(text), sentences([1], False)
    widths = [(kink.width, 0.1) for kink in loss.graph.kinks.values()]
    z = z.transpose(1, 2, 0)
    assert widths and np.array_equal(loss(k, z, widths)[0], loss(k, z)[0])


@pytest.mark.parametrize("seed", range(12))
def test_the_gradient_and_the_hessian_of_a_rounded_loss_are_its_slopes(seed):
    smooth = "x.atan2(y); x.erfc(); torch.special.log_ndtr(9 * x); x.logaddexp(y); x.sinh()"
    kinked = "x.abs() ** 1.5; x.sort(1)[0] * y; x.masked_fill(C < 0, -math.inf).amax(1, True) * y"
    steps = np.random.default_rng(seed).choice(split([smooth, kinked]), 2)
    loss = loss_of(f"(lambda x: {steps[0]})({steps[1]})")
    hessian, z = loss.graph.variables(6, 6), np.random.default_rng(seed).normal(size=(2, 3, 20))
    k, widths = np.zeros(20), [(kink.width, 0.3) for kink in loss.kinks]
    routine = Routine(loss.graph, [(hessian, loss.derivatives()[2])])
    (found,) = run([routine], [(loss.y, k), (loss.z, z), *widths], [hessian])
    for j, step in enumerate(1e-6 * np.eye(6).reshape(6, 2, 3, 1)):
        up, down = loss(k, z + step, widths), loss(k, z - step, widths)
        slope, curvature = ((a - b) / 2e-6 for a, b in zip(up, down, strict=True))
        np.testing.assert_allclose(loss(k, z, widths)[1].reshape(6, -1)[j], slope, 1e-5, 1e-5)
        np.testing.assert_allclose(found[j], curvature.reshape(6, -1), 1e-5, 1e-5)


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "tanh", "log1p", "log_ndtr"])
def test_elementary_functions_keep_their_precision(name):
    edges = [np.nan, np.inf, -np.inf, 0, 1, -1, 1e-300, 1e150, 709, 710, -700, -800]
    x = np.concatenate(
        [edges, np.linspace(-50, 30, 999), *np.outer([1, -1], np.geomspace(1e-20, 1e9))]
    )
    function = getattr(terms, name, None) or getattr(special, name)
    with np.errstate(all="ignore"):
        expected = getattr(np, name, scipy.special.log_ndtr)(x)
    found = Loss((), (1, 1), lambda y, z: function(z.item()))(x, x[None, None])[0]
    np.testing.assert_allclose(
        found, expected, rtol=1e-12 if name == "log_ndtr" else 1e-13, atol=1e-307
    )
