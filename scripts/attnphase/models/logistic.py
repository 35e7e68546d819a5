import torch

from attnphase import Model, Random


class Logistic(Model):
    """A perceptron learns the sign of a teacher's field, by the logistic loss.

    A share `flip` of the labels is flipped. The test error is the share of fresh labels that the
    student gets wrong.
    """

    flip: float = 0.0
    directions = ("teacher",)
    columns = ("w",)
    starts = {"planted": [[1]]}

    def draw(self, random: Random) -> tuple[torch.Tensor, torch.Tensor]:
        u = random.normal(1, 1)
        return u, u[:, 0, 0].sign() * (random.uniform() - self.flip).sign()

    def loss(self, y: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.softplus(-y * z[:, 0, 0])

    def error(self, y: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        return (y * z[:, 0, 0] < 0).to(z.dtype)
