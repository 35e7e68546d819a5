"""Every kernel, on every task that it says it supports, against torch autograd."""

import os
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from attnphase.errors import InputError
from attnphase.model.attention import Attention
from attnphase.model.data import draw
from attnphase.model.task import Task
from attnphase.theory import inner
from attnphase.theory.solve import solve
from attnphase.training import kernels
from attnphase.training.backend import Backend
from attnphase.training.risk import Risk
from helpers import TORCH, modules


@dataclass(frozen=True)
class Linear(Attention):
    """A variant with the paper's shapes, whose rows do not sum to one."""

    def matrix(self, z, xp=np):
        return (1 + (z[:, None] * z[None, :]).sum(2)) / len(z)

    def pull_back(self, z, S, dS):
        return ((dS + dS.swapaxes(0, 1))[:, :, None] * z[None]).sum(1) / len(z)


TASKS = {
    "pair": Task(mixing=((0.3, 0.7), (0.8, 0.2))),
    "rank": Task(student_rank=2, teacher_rank=2),
    "length": Task(mixing=((0.5, 0.3, 0.2), (0, 1, 0), (0.1, 0.2, 0.7))),
    "variant": Task(attention=Linear()),
}


def supported(registry, *ranks):
    return [
        pytest.param(name, task, id=f"{name}-{label}")
        for name, kernel in registry.items()
        for label, task in TASKS.items()
        if kernel.supports(task, *[getattr(task, rank) for rank in ranks])
    ]


TRAINING, THEORY = supported(kernels.KERNELS), supported(inner.KERNELS, "student_rank")


def test_every_kernel_has_a_case():
    assert {case.values[0] for case in TRAINING} == kernels.KERNELS.keys()
    assert {case.values[0] for case in THEORY} == inner.KERNELS.keys()


def test_the_definition_is_the_softmax():
    z = torch.randn(5, 3, 2, generator=torch.Generator().manual_seed(0))
    S = Attention().matrix(z.permute(1, 2, 0).numpy()).transpose(2, 0, 1)
    np.testing.assert_allclose(S, torch.softmax(z @ z.mT, -1), atol=1e-6)


@pytest.mark.parametrize("backend", [Backend(), *TORCH])
@pytest.mark.parametrize("name, task", TRAINING)
def test_training_kernels(name, task, backend, monkeypatch):
    monkeypatch.setattr(kernels, "KERNELS", {name: kernels.KERNELS[name]})
    data = draw(2, 30, 0, task)
    Q = np.random.default_rng(0).normal(size=(2, task.student_rank, 30))
    risk = Risk(data, [task, task], backend)
    values, gradients = risk.value(backend.put(Q)), backend.get(risk.gradient(backend.put(Q)))
    for k in range(2):
        student, x, y = modules(data, task, Q[k])
        value = student.risk(x, y, task.ridge)
        value.backward()
        assert values[k] == pytest.approx(value.item(), rel=1e-5)
        np.testing.assert_allclose(gradients[k].T, student.Q.grad, atol=2e-6)


@pytest.mark.parametrize("name, task", THEORY)
def test_theory_kernels(name, task):
    kernel, rng, r = inner.KERNELS[name], np.random.default_rng(0), task.student_rank
    T = task.T(task.sigma * rng.normal(size=(task.L, task.teacher_rank, 6)))
    T = np.ascontiguousarray(T.transpose(2, 0, 1))
    mu, W = 0.4 * rng.normal(size=(6, task.L, r)), (np.eye(r) + 0.2) / 20
    z, M, _ = kernel.minimise(mu, T, W, task.sigma**2, mu, kernel.kicks(T))
    values, gradients, hessians = kernel.derivatives(z, T, task.sigma**2)
    for k in range(6):

        def loss(flat, T=T[k]):
            S = task.attention.matrix(flat.reshape(task.L, r), torch)
            return task.sigma**2 / 2 * ((S - torch.tensor(T)) ** 2).sum()

        flat, shift = torch.tensor(z[k].ravel()), z[k] - mu[k]
        gradient = torch.autograd.functional.jacobian(loss, flat).numpy()
        assert values[k] == pytest.approx(loss(flat).item(), rel=1e-9)
        assert M[k] == pytest.approx(values[k] + (shift @ W * shift).sum() / 2, rel=1e-6)
        np.testing.assert_allclose(gradient, -(shift @ W).ravel(), atol=1e-7)
        np.testing.assert_allclose(gradients[k], gradient, atol=1e-12)
        hessian = torch.autograd.functional.hessian(loss, flat)
        np.testing.assert_allclose(hessians[k], hessian, atol=1e-12)


def test_a_variant_never_runs_as_the_papers_model():
    assert kernels.kernel_for(TASKS["variant"]) is kernels.KERNELS["general"]
    with pytest.raises(InputError, match="no kernel of the theory supports Linear"):
        solve(2, TASKS["variant"], "semantic")


@pytest.mark.slow
def test_a_damaged_or_missing_numba_cache_stops_nothing(tmp_path):
    (tmp_path / "double.py").write_text(
        "from attnphase.theory.compiled import compiled\n"
        "@compiled\ndef double(x):\n    return 2 * x\n"
        "assert double(2) == double(2) == 4\n"
    )

    def run(**variables):
        env = os.environ | {"NUMBA_DEBUG_CACHE": "1"} | variables
        env.pop("NUMBA_CACHE_DIR", None)
        return subprocess.check_output([sys.executable, tmp_path / "double.py"], env=env, text=True)

    run()
    for pattern in ("*.nbi", "*.nbc"):
        (file,) = (tmp_path / "__pycache__").glob(pattern)
        file.write_bytes(file.read_bytes()[:30])
        run()
        assert "data saved" in run() and "data loaded" in run()

    # A file in each folder's place, which stops root as well.
    (tmp_path / "__pycache__").rename(tmp_path / "moved")
    (tmp_path / "__pycache__").touch()
    assert "data saved" not in run(XDG_CACHE_HOME=str(tmp_path / "__pycache__"))
