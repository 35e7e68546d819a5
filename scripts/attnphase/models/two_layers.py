import torch

from attnphase import Model, Random


class TwoLayers(Model):
    """Two layers of tied attention, each of rank one, learn a teacher of the same form.

    The first layer mixes the tokens, beside a skip connection of strength `skip`. The label is the
    second layer's attention matrix. The model is that of Troiani, Cui, Dandi, Krzakala and
    Zdeborová (arXiv:2502.00901).
    """

    skip: float = 1.0
    length: int = 2
    directions = ("first", "second")
    columns = ("first", "second")
    starts = {"planted": [[1, 0], [0, 1]]}

    def attention(self, z: torch.Tensor) -> torch.Tensor:
        first, second = z[:, :, :1], z[:, :, 1:]
        h = self.skip * second + (first @ first.mT).softmax(-1) @ second
        return (h @ h.mT).softmax(-1)

    def draw(self, random: Random) -> tuple[torch.Tensor, torch.Tensor]:
        u = random.normal(self.length, 2)
        return u, self.attention(u)

    def loss(self, y: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        return ((self.attention(z) - y) ** 2).sum((1, 2)) / 2
