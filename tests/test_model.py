from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import ndtri
from scipy.stats import qmc

from attnphase.model.gaussian import smooth_rule, sobol_rule
from attnphase.model.sobol import MAX_DIM, normal_quantile, sobol
from attnphase.models.attention.baseline import limit_error
from attnphase.models.attention.branches import distances
from attnphase.models.attention.model import Family
from attnphase.models.attention.modules import TeacherModule
from attnphase.models.attention.positions import positions
from attnphase.models.attention.training.data import draw
from attnphase.models.attention.training.errors import TEST_SENTENCES, linear_errors, student_errors
from helpers import LINEAR, ended, fit, modules, uniform_plus_identity


@pytest.mark.parametrize("spread", [False, True])
@pytest.mark.parametrize("L", [2, 3, 6])
def test_positions_are_a_regular_simplex(L, spread):
    assert (abs(positions(L, 400, spread)).max() < 0.2) == (spread or L == 2)
    p = positions(L, 11, spread)
    np.testing.assert_allclose(p @ p.T, (L * np.eye(L) - 1) / (L - 1), atol=1e-12)


def test_two_positions_are_the_papers():
    np.testing.assert_allclose(positions(2, 16), [[0.25] * 16, [-0.25] * 16])


def test_data_depend_on_the_seed_and_shape_alone():
    first = draw(1, 40, 3, Family())
    same = draw(1, 40, 3, Family(omega=0.9, student_rank=2, mixing=((1, 0), (0, 1))))
    np.testing.assert_array_equal(first.tokens, same.tokens)
    np.testing.assert_array_equal(first.Q_star, same.Q_star)
    assert not np.allclose(first.tokens, draw(1, 40, 4, Family()).tokens)
    np.testing.assert_allclose(draw(1, 40, 3, Family(sigma=1)).u, 2 * first.u, rtol=1e-6)


@pytest.mark.parametrize(
    "model, law",
    [
        (Family(), "gaussian"),
        (Family(sigma=1, mixing=((0.3, 0.7), (0.8, 0.2))), "gaussian"),
        (Family(mixing=uniform_plus_identity(3), student_rank=2, teacher_rank=2), "gaussian"),
        (Family(condition=30, token_correlation=-0.5, causal=True, tied=False), "gaussian"),
        (Family(condition=5, token_correlation=0.4, teacher_attention=LINEAR), "laplace"),
        (Family(heads=2, teacher_sharpness=3), "rademacher"),
    ],
)
@pytest.mark.parametrize("d", [3, 12])
def test_test_errors_match_a_plain_test_set(model, law, d):
    rng, data = np.random.default_rng(0), draw(100_000 / d, d, 0, replace(model, token_law=law))
    Q = 0.5 * data.Q_star[:, :1] + 0.4 * rng.normal(size=(d, model.R)) + data.p[:1].T
    W = rng.dirichlet(np.ones(model.L), model.L)
    student, x, y = modules(data, model, Q.T)
    cases = [
        (student(x).detach(), student_errors(data, [model], [Q])[0].value),
        (torch.tensor(W) @ x, linear_errors(data, [model], [W])[0]),
    ]
    size = data.n if law == "gaussian" else TEST_SENTENCES
    for f, exact in cases:
        errors = ((y - f) ** 2).mean((1, 2)).numpy()
        assert exact == pytest.approx(errors.mean(), abs=4 * errors.std() / size**0.5)


@pytest.mark.parametrize("scale", [0.3, 0.5, 0.6, 1.0])
def test_the_small_integral_is_good_to_three_in_a_thousand(scale):
    def error(nodes, weights):
        u, xi = scale * nodes.reshape(2, 2, 1, -1)
        z = 0.7 * u + 0.4 * xi + np.array([0.2, -0.2])[:, None, None]
        return ((Family().S(z) - Family().T(u)) ** 2).sum((0, 1)) @ weights

    reference = error(*sobol_rule(4, 2**19, scramble=5))
    assert error(*smooth_rule(4, scale)) == pytest.approx(reference, rel=3e-3)


@pytest.mark.parametrize("dim, count", [(1, 1), (4, 2**12), (MAX_DIM, 2**17), (MAX_DIM + 1, 8)])
def test_sobol_points_are_scipys(dim, count):
    theirs = qmc.Sobol(dim, rng=np.random.default_rng([dim, 3])).random(count).T
    np.testing.assert_array_equal(sobol(dim, count, np.random.default_rng([dim, 3])), theirs)


def test_normal_quantiles():
    tail = np.geomspace(2.0**-32, 0.5, 1000)
    p = np.concatenate([tail, 1 - tail])
    np.testing.assert_allclose(normal_quantile(p), ndtri(p), rtol=0, atol=1e-12)


def test_baseline_limit():
    assert limit_error(Family()) == pytest.approx(0.00197138, rel=1e-5)
    assert limit_error(Family(mixing=((1, 0), (0, 1)))) == pytest.approx(limit_error(Family()))


def test_baseline_is_the_least_squares_fit():
    model = Family(mixing=((0.3, 0.7), (0.8, 0.2)))
    data = draw(2, 50, 0, model)
    x = (data.tokens - data.p[:, None]).swapaxes(0, 1)
    y = TeacherModule(torch.tensor(data.Q_star), torch.tensor(model.A), model.omega)(
        torch.tensor(x)
    )
    columns = [a.swapaxes(1, 2).reshape(-1, 2) for a in (x, y.numpy())]
    np.testing.assert_allclose(
        fit(data, [model])[0]["W"], np.linalg.lstsq(*columns)[0].T, atol=1e-5
    )


def test_mechanism_names():
    names = [
        ended({"distances": distances(a, b)})
        for a, b in [(0.5, 0.1), (0.1, 0.5), (0.5, 0.5), (0.1, 0.1)]
    ]
    assert names == ["semantic", "positional", "mixed", "neither"]
    assert ended({"distances": distances(0.1, 0.01)}, cutoff=0.05) == "semantic"
