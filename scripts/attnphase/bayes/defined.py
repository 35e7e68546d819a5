"""A model's own `log_likelihood` or `preimages`, with its `bayes_error`."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch

from attnphase.bayes.channel import Channel, Weighted
from attnphase.compiler.function import compiled_function
from attnphase.model import calls
from attnphase.model.arrays import Array
from attnphase.model.base import Model, has
from attnphase.model.fresh import Fresh, sizes
from attnphase.model.random import Quadrature

IMPOSSIBLE = -1e9  # in place of log 0


class Defined(Channel):
    def __init__(self, model: Model) -> None:
        self.model, self.L, self.directions = model, sizes(model)[0], model.directions
        self.free = list(range(self.K))
        if has(model, "preimages"):
            _, y, xi, _ = self.sentences(64, 0)
            tried = torch.from_numpy(model.sigma * xi)
            found = calls.preimages(model, torch.from_numpy(y), tried)[0]
            self.free = [k for k in self.free if (found[..., k] == tried[:, None, :, k]).all()]

    @cached_property
    def left_out(self) -> str:
        if not (has(self.model, "log_likelihood") or has(self.model, "preimages")):
            return "the model has no log_likelihood"
        if not self._is_normal():
            return "the line needs a u whose entries are independent, centred normals of size sigma"
        return super().left_out

    def _is_normal(self) -> bool:
        """Otherwise the tokens alone would tell of the directions."""
        u, _, _, weights = self.sentences(2**15, 0)
        u = u.reshape(len(u), -1)
        gaps = weights @ u, (weights * u.T) @ u - np.eye(u.shape[1]), (weights @ u**4 - 3) / 8
        return all(np.abs(gap).max() < 0.03 for gap in gaps)

    def sentences(self, count: int, scramble: int) -> Fresh:
        random = Quadrature(count, sizes(self.model)[1] + self.L * self.K, scramble)
        u, y = calls.draw(self.model, random)
        xi = random.normal(self.L, self.K)
        return Fresh(u.numpy() / self.model.sigma, y.numpy(), xi.numpy(), random.weights)

    def explain(self, y: Array, u: Array) -> Weighted:
        n, M = u.shape[3:]
        labels = np.moveaxis(y, 0, -1).repeat(M, -1)
        logs = self._explanation(labels, u.reshape(self.L, self.K, -1))
        if has(self.model, "preimages"):
            u, logs = logs[:-1].reshape(self.L, self.K, -1, n, M), logs[-1]
            u[~np.isfinite(u)] = 0.0
        return Weighted(u, np.fmax(logs, IMPOSSIBLE).reshape(-1, n, M))

    @cached_property
    def _explanation(self) -> Callable[[Array, Array], Array]:
        """The log-likelihood; or the entries of the preimages, with their log-weights last."""
        model = self.model

        def explanation(y: torch.Tensor, u: torch.Tensor) -> torch.Tensor:
            if not has(model, "preimages"):
                return calls.each(model, "log_likelihood", y, model.sigma * u.permute(1, 2, 0))
            found, logs = calls.preimages(model, y, model.sigma * u)
            return torch.cat([found.flatten(2).mT / model.sigma, logs[:, None]], 1)

        _, y, xi, _ = self.sentences(256, 0)
        return compiled_function(explanation, np.moveaxis(y, 0, -1), np.moveaxis(xi, 0, -1))

    def errors(self, y: Array, u: Array) -> Array:
        if not has(self.model, "bayes_error"):
            return np.full(len(y), np.nan)
        own = torch.from_numpy(self.model.sigma * u).permute(2, 3, 0, 1)
        return calls.bayes_errors(self.model, torch.from_numpy(y), own).numpy()
