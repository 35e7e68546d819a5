"""Models whose global minimum is hard to find, and the closed forms that go with them."""

import numpy as np
import torch
from scipy.optimize import brentq

from attnphase import Model


class TwoTeachers(Model):
    """A label comes from one of two teachers, and the loss lets a student ignore the other's."""

    sign: float = 1.0
    first: float = 0.45
    order: str = "ab"  # of the directions. One that is neither a nor b is unused.
    columns = ("w",)

    @property
    def directions(self):
        return tuple(self.order)

    def draw(self, random):
        u = random.normal(1, len(self.order))
        a, b = (u[:, 0, self.order.index(name)] for name in "ab")
        clean = torch.where(random.uniform() < self.first, a, self.sign * b)
        return u, clean + 0.1 * random.normal()

    def loss(self, y, z):
        return 1 - torch.exp(-((y - z[:, 0, 0]) ** 2) / 0.18)


class Spike(Model):
    """Principal components of tokens with one larger variance."""

    spike: float = 0.23
    directions, columns = ("t",), ("w",)

    def draw(self, random):
        u = (1 + self.spike) ** 0.5 * random.normal(1, 1)
        return u, 0 * u[:, 0, 0]

    def loss(self, y, z):
        return -(z[:, 0, 0] ** 2) / 2


class TwoSpikes(Model):
    """Two independent copies of `Spike`, each with its own token, direction and column."""

    first: float = 1.0
    second: float = 0.95
    directions, columns = ("s", "t"), ("v", "w")

    def draw(self, random):
        spikes = torch.diag(torch.tensor([self.first, self.second]))
        u = (1 + spikes).sqrt() * random.normal(2, 2)
        return u, 0 * u[:, 0, 0]

    def loss(self, y, z):
        return -(z[:, 0, 0] ** 2 + z[:, 1, 1] ** 2) / 2


def principal_component(alpha, spike):
    """The overlap and the training loss of `Spike` at a norm of 1 (Baik, Ben Arous and Péché)."""
    if alpha * spike**2 <= 1:
        return 0.0, -((1 + alpha**0.5) ** 2) / 2
    overlap = ((1 - 1 / (alpha * spike**2)) / (1 + 1 / (alpha * spike))) ** 0.5
    return overlap, -(1 + spike) * (alpha + 1 / spike) / 2


class HeldByGram(Spike):
    """A cost in g = ‖w‖²/d holds the principal component: g²/4, or one with a barrier."""

    spike: float = 0.5
    has_barrier: bool = False

    def loss(self, y, z, gram):
        g = gram[0, 0]
        return Spike.loss(self, y, z) + (g**3 / 6 - g**2 / 2 + g if self.has_barrier else g**2 / 4)


class ThreeLabels(Model):
    """Two gates choose among three labels. At each corner it is least squares."""

    sizes, noises = (2, 1, 1.5), (0.2, 0.8, 0.55)
    directions, columns = ("t",), ("w",)
    scalars = {"b": 0.0, "c": 0.0}

    def draw(self, random):
        u = random.normal(1, 1)
        return u, torch.tensor(self.sizes) * u[:, 0] + torch.tensor(self.noises) * random.normal(3)

    def loss(self, y, z, b, c):
        first, second, third = ((y - z[:, 0]) ** 2 / 2).unbind(1)
        return torch.lerp(torch.lerp(third, second, c.sigmoid()), first, b.sigmoid())

    @classmethod
    def corner_loss(cls, alpha, k):
        """The training loss of the label k, at a ridge of 1."""
        V = ((alpha**2 + 4) ** 0.5 - alpha) / 2
        return (cls.sizes[k] ** 2 * (1 - V) + cls.noises[k] ** 2 * (alpha - 1 + V)) / 2


class Needle(Model):
    """One of three tokens may be marked, and the label is then its value. Sigmoids gate them."""

    snr: float = 4.0
    directions, columns = ("key", "value"), ("k", "v")
    starts = {"planted": [[1, 0], [0, 1]]}
    scalars = {"bias": 1.0}
    order_parameter = "key"

    def draw(self, random):
        u = random.normal(3, 2)
        is_marked = (random.uniform() < 0.7).double()
        u[:, 0, 0] += is_marked * (2 * random.integers(2) - 1) * self.snr**0.5
        return u, is_marked * u[:, 0, 1] + 0.2 * random.normal()

    def gates(self, scores, bias):
        return torch.sigmoid(scores - bias)

    def error(self, y, z, bias):
        return (y - (self.gates(z[:, :, 0] ** 2, bias) * z[:, :, 1]).sum(1)) ** 2 / 2

    def loss(self, y, z, bias):
        return self.error(y, z, bias) + 0.005 * bias**2


class Sink(Needle):
    """A softmax gates the tokens, beside a sink whose score is the bias. Nothing holds the bias."""

    def gates(self, scores, bias):
        return scores.exp() / (bias.exp() + scores.exp().sum(1, keepdim=True))

    def loss(self, y, z, bias):
        return self.error(y, z, bias)


def two_level_ridge(alpha, ridge, variances, fractions, noise=0.5):
    """The test error of least squares, with a teacher that is even over the coordinates."""
    v, p = np.array(variances), np.array(fractions)

    def excess(log):
        return ridge / np.exp(log) + p @ (v / (v + np.exp(log))) - alpha

    kappa = np.exp(brentq(excess, -100, 100)) if excess(-100) > 0 else 0.0
    learnt = v / (v + kappa)
    return (noise**2 + p @ (1 - learnt) ** 2) / (1 - p @ learnt**2 / alpha) / 2
