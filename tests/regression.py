"""Linear regression whose noise is a parameter, with a dense or a sparse teacher."""

import torch

import attnphase


class LeastSquares(attnphase.Model):
    """This is linear regression with Gaussian noise on the labels."""

    noise: float = 0.5
    directions, columns = ("teacher",), ("w",)

    def draw(self, random):
        u = random.normal(1, 1)
        return u, u[:, 0, 0] + self.noise * random.normal()

    def loss(self, y, z):
        return (y - z[:, 0, 0]) ** 2 / 2


class Sparse(LeastSquares):
    """A tenth of the teacher's weights are not zero."""

    noise: float = 0.1

    def coordinates(self, i, d, random):
        return torch.ones(len(i)), random.normal(1) * (random.uniform(1) < 0.1)
