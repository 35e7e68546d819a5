import torch

from attnphase import Model


class Marked(Model):
    """Find the marked token, and read its value."""

    length: int = 2
    directions = columns = ("key", "value")
    starts = {"planted": [[1, 0], [0, 1]]}
    scalars = {"bias": 0.0}

    def coordinates(self, i, d, random):
        return 0.5 + (i + 0.5) / d, random.normal(2)

    def draw(self, random):
        u = random.normal(self.length, 2)
        u[:, 0, 0] += 2
        return u, u[:, 0, 1] + 0.5 + 0.3 * random.normal()

    def weights(self, scores):
        return scores.softmax(1)

    def loss(self, y, z, bias):
        return ((self.weights(z[:, :, 0]) * z[:, :, 1]).sum(1) + bias - y) ** 2 / 2

    def observables(self, y, z):
        return {"found": z[:, :, 0].argmax(1) == 0}


class Gated(Marked):
    def weights(self, scores):
        return torch.sigmoid(scores - 1)
