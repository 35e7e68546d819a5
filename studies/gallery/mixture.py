import torch
from torch.nn.functional import softplus

from attnphase import Model


class Mixture(Model):
    """Two Gaussian clouds at ±μ/√d. A share `wide` of the variances is 0.5, and the rest 0.1."""

    wide: float = 1.0
    form: str = "logistic"
    directions, columns = ("mean",), ("w",)

    def coordinates(self, i, d, random):
        v = torch.where(i < self.wide * d, 0.5, 0.1)
        return v, random.normal(1) / v.sqrt()[:, None]

    def draw(self, random):
        y, snr = random.normal().sign(), self.wide / 0.5 + (1 - self.wide) / 0.1
        return snr**0.5 * y[:, None, None] + random.normal(1, 1), y

    def loss(self, y, z):
        m = y * z[:, 0, 0]
        forms = {"logistic": softplus(-m), "hinge": (1 - m).relu(), "square": (1 - m) ** 2 / 2}
        return forms[self.form]

    def error(self, y, z):
        return y * z[:, 0, 0] < 0
