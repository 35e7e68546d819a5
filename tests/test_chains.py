"""Chained fits in the API: against closed forms, against training, and with bad input."""

import runpy

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import attnphase
from helpers import ROOT
from regression import LeastSquares

GALLERY = ROOT / "studies" / "gallery"
Collapse = runpy.run_path(str(GALLERY / "collapse.py"))["Collapse"]
Distillation = runpy.run_path(str(GALLERY / "distillation.py"))["Distillation"]
LowRank = runpy.run_path(str(GALLERY / "low_rank.py"))["LowRank"]


class Mixed(LeastSquares):
    """The fraction `mix` of each label is the earlier student's output."""

    mix: float = 0.5

    def loss(self, y, z, earlier):
        return super().loss((1 - self.mix) * y + self.mix * earlier[:, 0, 0], z)

    def error(self, y, z):
        return super().loss(y, z)

    def observables(self, y, z, earlier):
        return {"product": (z * earlier).sum((1, 2))}


class Logistic(LeastSquares):
    def draw(self, random):
        u, y = super().draw(random)
        return u, y.sign()

    def loss(self, y, z):
        return F.softplus(-y * z[:, 0, 0])

    def error(self, y, z):
        return y * z[:, 0, 0] < 0


class HardLabels(Logistic):
    def loss(self, y, z, earlier):
        return super().loss(earlier[:, 0, 0].sign(), z)


class Anchored(LeastSquares):
    """Its teacher is turned toward a new direction, and its weights are held near the old ones."""

    pull: float = 0.5
    directions = ("new", "teacher")

    def draw(self, random):
        u = random.normal(1, 2)
        return u, 0.6 * u[:, 0, 0] + 0.8 * u[:, 0, 1] + self.noise * random.normal()

    def penalty(self, w, earlier):
        return self.pull * ((w - earlier) ** 2).sum(1) / 2


def chain(fit, first, later, **both):
    """Make the later fit, from the α and the settings of each."""
    earlier = fit(first[0], **{"ridge": 0.1, **both, **first[1]})
    return fit(later[0], earlier=earlier, **later[1])


TABLE = {
    "half of the labels": ((2, {"model": LeastSquares}), (2, {"model": Mixed}), [0.8795], 0.2156),
    "more sentences": ((1, {"model": Logistic}), (3, {"model": HardLabels}), [1.399], 0.3253),
    "fresh sentences": (
        (1, {"model": Logistic}),
        (3, {"model": HardLabels, "fresh": True}),
        [1.356],
        0.3311,
    ),
    "transfer": (
        (4, {"model": LeastSquares}),
        (0.5, {"model": Anchored, "fresh": True}),
        [0.164, 0.805],
        0.2752,
    ),
    "an update": (
        (4, {"model": LowRank, "ridge": 0.3, "parameters": {"update": 0}}),
        (4, {"parameters": {"update": 1}, "fresh": True}),
        [0, 0.711],
        0.0175,
    ),
}


@pytest.mark.parametrize("first, later, a, error", TABLE.values(), ids=TABLE)
def test_a_later_fit_has_the_values_of_a_separate_solver(first, later, a, error):
    point = chain(attnphase.solve, first, later)
    assert (point.status, point.row["is_global"], point.row["stable"]) == ("converged", True, True)
    assert point.a[0] == pytest.approx(a, rel=0.005, abs=1e-3)
    assert abs(point.test_error - error) < 4 * point.row["test_error_err"] + 1e-4 < 0.02 * error


@pytest.mark.parametrize("sampling, dim", [("dense", 1200), ("lazy", 20000)])
@pytest.mark.parametrize("name", TABLE)
@pytest.mark.slow
def test_training_agrees_with_those_values(name, sampling, dim):
    first, later, a, error = TABLE[name]
    student = chain(attnphase.train, first, later, dim=dim, sampling=sampling, optimizer="lbfgs")
    slack = 4 / dim**0.5
    assert student.status == "converged"
    assert np.abs(student.a[0]) == pytest.approx(a, rel=slack, abs=slack)
    assert student.test_error == pytest.approx(error, rel=slack)


def exact_rounds(alpha, ridge, mix, rounds, noise=0.5):
    """Return the test error of ridge regression on the same sentences, by Marchenko and Pastur."""
    angles = (np.arange(4000) + 0.5) * np.pi / 4000
    s = 1 + alpha + 2 * alpha**0.5 * np.cos(angles)  # the eigenvalues of XᵀX/d, for α > 1
    density = 2 * alpha * np.sin(angles) ** 2 / s / len(angles)
    gain = 1 / (s + ridge)
    for _ in range(rounds):
        gain = (1 - mix + mix * s * gain) / (s + ridge)
    return (density @ ((1 - s * gain) ** 2 + noise**2 * s * gain**2) + noise**2) / 2


@pytest.mark.parametrize(
    "mix, rounds", [(0, 1), (1, 3), pytest.param(0.8, 10, marks=pytest.mark.slow)]
)
def test_rounds_on_the_same_sentences_have_their_closed_form(mix, rounds):
    settings = {"earlier": {"model": LeastSquares}, "rounds": rounds, "parameters": {"mix": mix}}
    row = attnphase.solve(2, model=Mixed, ridge=0.3, **settings).row
    assert (row["status"], row["round"]) == ("converged", rounds)
    assert abs(row["test_error"] - exact_rounds(2, 0.3, mix, rounds)) < 4 * row["test_error_err"]
    assert row["test_error_err"] < 2e-3
    before = exact_rounds(2, 0.3, mix, rounds - 1)
    assert row["earlier_test_error"] == pytest.approx(before, abs=2e-3)


@pytest.mark.parametrize("sampling, dim", [("dense", 300), ("lazy", 3000)])
@pytest.mark.parametrize("alphas", [(2, 2), (2, 3, 1.5), (3, 1.5, 4)])
def test_a_later_student_has_the_sentences_of_the_earlier_one(alphas, sampling, dim):
    """Each is compared with the theory if its tokens are lazy, and else with least squares."""
    first, *others = alphas
    settings = {"model": LeastSquares, "ridge": 0.3, "optimizer": "lbfgs", "sampling": sampling}
    student, point = attnphase.train(first, dim=dim, **settings), None
    if sampling == "lazy":
        point = attnphase.solve(first, model=LeastSquares, ridge=0.3)
    for alpha in others:
        earlier, student = student, attnphase.train(alpha, model=Mixed, earlier=student)
        if point:
            point = attnphase.solve(alpha, model=Mixed, earlier=point)
            for name in ("train_loss", "test_error", "train_product", "test_product"):
                assert student.row[name] == pytest.approx(point.row[name], rel=0.06)
            continue
        x, y, shared = student.data.x[:, 0] / dim**0.5, student.data.y, len(earlier.data.y)
        assert np.allclose(student.data.x[:shared], earlier.data.x[: len(y)], atol=1e-5)
        labels = (y + x @ earlier.Q[:, 0]) / 2
        exact = np.linalg.solve(x.T @ x + 0.3 * np.eye(dim), x.T @ labels)
        assert student.Q[:, 0] == pytest.approx(exact, abs=0.01)


@pytest.mark.slow
def test_the_error_of_the_earlier_fit_enters_the_later_error_bar():
    """A strong pull makes the later student a copy, and so exactly as uncertain."""

    class Copy(Logistic):
        def penalty(self, w, earlier):
            return 500 * ((w - earlier) ** 2).sum(1)

    first = attnphase.solve(1, model=Logistic, ridge=0.1)
    later = attnphase.solve(0.1, model=Copy, earlier=first, fresh=True)
    for name in ("a_w_teacher", "b2_w"):
        assert later.row[name] == pytest.approx(first.row[name], rel=2e-3)
        assert later.row[f"{name}_err"] == pytest.approx(first.row[f"{name}_err"], rel=0.2)


class Sparse(LeastSquares):
    """It has two variances, a sparse teacher, and labels with an offset."""

    scalars = {"bias": 0.0}

    def coordinates(self, i, d, random):
        entries = random.normal(1) * (random.uniform(1) < 0.3)
        return torch.where(i < d // 2, 0.3, 1.7), entries

    def loss(self, y, z, bias):
        return super().loss(y + 1 - bias, z)


class Relaxed(Sparse):
    """It refits the weights that the earlier fit has kept, and leans on that fit's outputs."""

    def loss(self, y, z, bias, earlier, earlier_bias):
        return super().loss((y + earlier[:, 0, 0] + earlier_bias - 1) / 2, z, bias)

    def error(self, y, z, bias):
        return super().loss(y, z, bias)

    def penalty(self, w, earlier):
        return (w**2 / (1 + 20 * earlier**2)).sum(1)


class Classes(attnphase.Model):
    """Three classes are learnt from their labels, or else from the earlier fit's probabilities."""

    directions, columns = ("t0", "t1", "t2"), ("w0", "w1", "w2")

    def draw(self, random):
        u = random.normal(1, 3)
        return u, u[:, 0].argmax(1)

    def loss(self, y, z, earlier=None):
        target = y if earlier is None else (2 * earlier[:, 0]).softmax(1)
        return F.cross_entropy(z[:, 0], target, reduction="none")

    def error(self, y, z):
        return z[:, 0].argmax(1) != y


MIXED = {
    "L1, then a penalty": ((1, {"model": Sparse, "l1_penalty": 0.3}), (1.5, {"model": Relaxed})),
    "L1, then a ridge": (
        (1.5, {"model": LeastSquares, "l1_penalty": 0.5}),
        (1, {"model": Mixed, "l1_penalty": 0}),
    ),
    "a spectrum, fresh": ((1, {"model": Sparse}), (1, {"model": Relaxed, "fresh": True})),
    "a held norm": ((2, {"model": Logistic}), (2, {"model": HardLabels, "weight_norm": 1})),
    "three columns": ((2, {"model": Classes}), (3, {})),
}


@pytest.mark.slow
@pytest.mark.parametrize("first, later", MIXED.values(), ids=MIXED)
def test_a_chain_goes_with_the_other_features(first, later):
    point = chain(attnphase.solve, first, later, dim=1500)
    runs = [
        chain(attnphase.train, first, later, dim=1500, optimizer="lbfgs", seed=seed)
        for seed in range(4)
    ]
    assert {point.status, *(run.status for run in runs)} == {"converged"}
    assert {run.row["branch"] for run in runs} == {point.row["branch"]}
    for name in ("train_loss", "test_error"):
        assert np.mean([run.row[name] for run in runs]) == pytest.approx(point.row[name], rel=0.04)


@pytest.mark.slow
@pytest.mark.parametrize("fresh", [False, True])
def test_an_update_grows_where_training_finds_it(fresh):
    """At a smaller ridge, descent stops in local minima on both sides of the onset."""
    first = {"model": LowRank, "ridge": 1, "parameters": {"update": 0}}
    later = {"parameters": {"update": 1}, "fresh": fresh}
    earlier = attnphase.solve(4, **first)
    change = attnphase.locate_thresholds(earlier=earlier, **later).transitions[-1]
    assert (change.alpha.status, change.branch_above) == ("continuous", "new")
    student = attnphase.train(4, dim=4000, sampling="lazy", optimizer="lbfgs", **first)
    planted = {"init": student.Q_star[:, 1], "earlier": student}
    below, above = (
        attnphase.train(factor * change.alpha.value, **planted, **later).row["overlap_new"]
        for factor in (0.4, 1.5)
    )
    point = attnphase.solve(1.5 * change.alpha.value, earlier=earlier, **later)
    assert below < 0.03 and above == pytest.approx(point.row["overlap_new"], rel=0.2)


def test_a_later_fit_is_tested_on_other_fields():
    first = attnphase.solve(2, model=LeastSquares, ridge=0.1)
    point = attnphase.solve(2, model=Mixed, earlier=first)
    shifted = point.evaluate(noise=0)
    assert shifted["test_error"] == pytest.approx(point.test_error - 0.5**2 / 2, abs=1e-3)
    assert shifted["test_product"] == pytest.approx(point.row["test_product"], rel=0.01)


def test_the_module_of_a_later_student_has_its_risk():
    settings = {"model": Sparse, "ridge": 0.1, "dim": 300, "optimizer": "lbfgs"}
    student = attnphase.train(2, model=Relaxed, earlier=attnphase.train(1, **settings))
    x, y, _ = map(torch.tensor, student.data)
    assert student.module.risk(x, y, 0.1).item() / 300 == pytest.approx(student.train_loss, 1e-4)
    going_on = attnphase.train(2, init=student)
    assert going_on.train_loss == pytest.approx(student.train_loss, 1e-4)


def test_no_later_fit_has_converged_if_the_earlier_one_has_not():
    early = attnphase.train(2, model=LeastSquares, dim=300, optimizer="gd", gd_steps=2)
    later = attnphase.train(2, model=Mixed, earlier=early, optimizer="lbfgs")
    assert (early.status, later.status) == ("not_converged", "not_converged")

    class Kinked(LeastSquares):
        def loss(self, y, z):
            return torch.where(y > z[:, 0, 0], y - z[:, 0, 0], z[:, 0, 0] - y)

    first = attnphase.solve(2, model=Kinked, ridge=0.1)
    point = attnphase.solve(2, model=Mixed, earlier=first, fresh=True)
    assert (first.status, point.status) == ("kinked", "not_converged")
    assert "earlier fit" in point.row["reason"]


class Scaled(LeastSquares):
    def draw(self, random):
        u, y = super().draw(random)
        return 2 * u, y


class Wide(LeastSquares):
    def loss(self, y, z, earlier):
        return super().loss(earlier[:, 0, 1], z)


class Biased(LeastSquares):
    def loss(self, y, z, earlier_bias):
        return super().loss(y + earlier_bias, z)


class Tempered(Logistic):
    scalars = {"beta": 1.0}

    def loss(self, y, z, beta):
        return super().loss(y, beta * z)


class Detached(LeastSquares):
    def loss(self, y, z):
        return super().loss((y + z[:, 0, 0].detach()) / 2, z)


@pytest.mark.parametrize(
    "settings, words",
    [
        ({"model": Mixed}, "loss takes earlier, but it has no earlier fit"),
        ({"model": Mixed, "rounds": 2}, "loss takes earlier, but it has no earlier fit"),
        ({"model": Mixed, "earlier": {"model": Scaled}}, "draw different u"),
        (
            {"model": Anchored, "earlier": {"model": LeastSquares}},
            "has the directions new, teacher",
        ),
        ({"model": Mixed, "earlier": {"model": Sparse}, "fresh": True}, "different `coordinates`"),
        ({"model": Wide, "earlier": {"model": LeastSquares}}, r"earlier has the shape \(n, L, 1\)"),
        (
            {"model": Biased, "earlier": {"model": LeastSquares}},
            "takes earlier_bias, but can get only",
        ),
        ({"model": HardLabels, "earlier": {"model": Tempered}}, "earlier fit has no minimum"),
        ({"model": Mixed, "earlier": {"model": LeastSquares, "rigde": 1}}, "did you mean ridge"),
        (
            {"model": Mixed, "earlier": {"model": LeastSquares, "parameters": {"mix": 1}}},
            "no field mix",
        ),
        ({"model": LeastSquares, "fresh": True}, "give the first fit as `earlier`"),
        ({"earlier": {"alpha": 2}}, "studies/paper.py"),
        ({"model": Detached}, "give the loss the argument `earlier`"),
    ],
)
def test_a_chain_that_makes_no_sense_is_refused_with_its_cause(settings, words):
    with pytest.raises(attnphase.InputError, match=words):
        attnphase.solve(2, **settings)


def test_a_fit_follows_one_of_its_own_kind_that_has_a_minimum():
    student = attnphase.train(2, model=LeastSquares, dim=300)
    point = attnphase.solve(2, model=LeastSquares)
    separable = attnphase.solve(1, model=Logistic, ridge=0)
    for call, settings, words in [
        (attnphase.solve, {"earlier": student}, "follows a solved point"),
        (attnphase.train, {"earlier": point}, "follows a student"),
        (attnphase.train, {"earlier": student, "dim": 400}, "the earlier student has 300"),
        (attnphase.train, {"earlier": student, "optimizer": "online"}, "each sentence once"),
        (attnphase.solve, {"earlier": separable}, "no minimum in theory: the weights grow"),
    ]:
        with pytest.raises(attnphase.InputError, match=words):
            call(2, model=Mixed, **settings)


@pytest.mark.parametrize("table", ["dynamics", "bayes"])
def test_other_theories_say_that_they_do_not_cover_a_chain(table):
    settings = {"model": Mixed, "earlier": {"model": LeastSquares}, "alpha": 2, "progress": False}
    rows = attnphase.sweep(table, **settings)
    assert set(rows.status) == {"unsupported"} and rows.reason.str.contains("fit").all()


def test_a_plain_model_may_have_a_field_with_the_name_of_a_key_of_chains():
    class Old(LeastSquares):
        rounds: int = 2
        earlier_scale: float = 1.0

    row = attnphase.solve(2, model=Old, parameters={"rounds": 3}).row
    assert (row["status"], row["rounds"], row["earlier_scale"]) == ("converged", 3, 1)


def test_a_fit_that_l1_holds_at_zero_is_zero_for_the_later_one():
    class Signs(LeastSquares):
        def loss(self, y, z, earlier):
            return (y + earlier[:, 0, 0].sign() - z[:, 0, 0]) ** 2 / 2

    earlier = attnphase.solve(1, model=LeastSquares, ridge=0.1, l1_penalty=50)
    later = attnphase.solve(2, model=Signs, earlier=earlier, l1_penalty=0)
    plain = attnphase.solve(2, model=LeastSquares, ridge=0.1)
    assert later.train_loss == pytest.approx(plain.train_loss, rel=3e-3)


def test_lazy_tokens_are_independent_of_weights_from_the_same_seed():
    task = {
        "model": LeastSquares,
        "ridge": 0.1,
        "dim": 4000,
        "sampling": "lazy",
        "optimizer": "lbfgs",
    }
    first = attnphase.train(2, **task)
    again = attnphase.train(2, init=first.Q, **task)
    assert again.test_error == pytest.approx(first.test_error, rel=0.06)
    with pytest.raises(attnphase.InputError, match="lazy tokens are not kept"):
        attnphase.train(2, init=first)
