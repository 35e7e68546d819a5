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

    def preimages(self, y: torch.Tensor, u: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """y gives h up to its sign. Any first layer then fixes the second."""
        scores = y.log() - y.log().mean(2, keepdim=True)  # h cᵀ, where c is h less its mean
        own = scores - scores.mean(1, keepdim=True)  # c cᵀ
        h = scores @ own[:, :, :1] / (own * own).sum((1, 2), keepdim=True).sqrt()
        h = h / own[:, :1, :1].sqrt()
        first = u[:, :, :1]
        mixing = self.skip * torch.eye(self.length) + (first @ first.mT).softmax(-1)
        second = torch.linalg.solve_ex(mixing, h).result
        both = torch.stack([torch.cat([first, sign * second], 2) for sign in (1, -1)], 1)
        return both, -mixing.slogdet().logabsdet[:, None].expand(-1, 2)

    def bayes_error(self, y: torch.Tensor, u: torch.Tensor) -> torch.Tensor:
        guess = self.attention(u.flatten(0, 1)).unflatten(0, u.shape[:2]).mean(1)
        return ((guess - y) ** 2).sum((1, 2)) / 2
