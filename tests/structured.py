"""Models with coordinates, scalars, a Gram matrix or a penalty."""

import torch
from torch.nn.functional import softplus

from attnphase import Model
from attnphase.models.single_location import SingleLocation
from helpers import Ridge


def sparse(share):
    def coordinates(self, i, d, random):
        K = len(self.directions)
        return torch.ones(len(i)), random.normal(K) * (random.uniform(K) < share)

    return coordinates


class Regression(Ridge):
    noise = 0.3


class Sparse(Regression):
    coordinates = sparse(0.1)


class Power(Regression):
    def coordinates(self, i, d, random):
        rank = i + 1.0
        return d * rank**-1.5, rank[:, None] ** -1.25


class Noiseless(Power):
    noise = 0


class Quartic(Regression):
    def penalty(self, w):
        return 0.3 * (w**4).sum(1)


class Perceptron(Ridge):
    def draw(self, random):
        u = random.normal(1, 1)
        return u, u[:, 0, 0].sign()

    def loss(self, y, z):
        return softplus(-y * z[:, 0, 0])

    def error(self, y, z):
        return 1.0 * (y * z[:, 0, 0] < 0)


class Kernel(Perceptron):
    coordinates = Power.coordinates


class Mixture(Ridge):
    scalars = {"bias": 0.0}

    def coordinates(self, i, d, random):
        return 0.5 + 0 * i, random.normal(1)

    def draw(self, random):
        y = 1 - 2.0 * (random.uniform() > 0.2)
        return 2**0.5 * y[:, None, None] + random.normal(1, 1), y

    def loss(self, y, z, bias):
        return softplus(-y * (z[:, 0, 0] + bias))

    def error(self, y, z, bias):
        return 1.0 * (y * (z[:, 0, 0] + bias) < 0)


class Location(SingleLocation):
    snr = 4.0
    scalars = {"bias": 0.0}

    def coordinates(self, i, d, random):
        return 0.5 * ((i + 0.5) / d) ** -0.5, random.normal(2)

    def loss(self, y, z, bias):
        return super().loss(y + 0.5 - bias, z)


class SparseLocation(SingleLocation):
    snr = 4.0
    coordinates = sparse(0.1)


class Autoencoder(Ridge):
    def draw(self, random):
        side = 1 - 2.0 * (random.uniform() > 0.5)
        return 2 * side[:, None, None] + random.normal(1, 1), 0 * side

    def loss(self, y, z, gram):
        h = z[:, 0].tanh()
        return (h @ gram * h).sum(1) / 2 - (h * z[:, 0]).sum(1)


class Temperature(Model):
    directions, columns, starts = ("teacher",), ("w",), {"planted": [[1]]}
    scalars = {"beta": 1.0}

    def draw(self, random):
        u = random.normal(2, 1)
        return u, (2 * u @ u.mT + 0.5 * random.normal(2, 2)).softmax(-1)

    def loss(self, y, z, beta):
        return ((beta * z @ z.mT).softmax(-1) - y).square().sum((1, 2)) / 2


class Everything(Model):
    """Untied attention with a temperature, a bias toward each token's own place, and all else."""

    directions = columns = ("query", "key")
    starts = {"planted": [[1, 0], [0, 1]]}
    scalars = {"beta": 1.0, "shift": 0.0}

    def coordinates(self, i, d, random):
        return 0.75 * ((i + 0.5) / d) ** -0.25, sparse(0.3)(self, i, d, random)[1]

    def penalty(self, w):
        return 0.01 * (w**2).sum(1) ** 2

    def draw(self, random):
        u = random.normal(2, 2)
        scores = u[:, :, :1] * u[:, None, :, 1] + 0.5 * torch.eye(2)
        return u, (scores + 0.3 * random.normal(2, 2)).softmax(-1)

    def loss(self, y, z, beta, shift, gram):
        S = (beta * z[:, :, :1] * z[:, None, :, 1] + shift * torch.eye(2)).softmax(-1)
        return (S - y).square().sum((1, 2)) / 2 + 0.05 * gram[0, 1] ** 2


def changed(parent, **changes):
    return type(parent.__name__, (parent,), changes)
