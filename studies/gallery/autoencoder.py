from attnphase import Model


class Autoencoder(Model):
    """One tied unit rebuilds a token x as w tanh(z)/√d. The loss is ½ ‖x − that‖², less ½ ‖x‖²."""

    separation: float = 2.0
    directions, columns = ("mean",), ("w",)
    starts = {"planted": [[1]]}

    def draw(self, random):
        side = random.normal().sign()
        return self.separation * side[:, None, None] + random.normal(1, 1), 0 * side

    def loss(self, y, z, gram):
        h = z[:, 0, 0].tanh()
        return gram[0, 0] * h**2 / 2 - h * z[:, 0, 0]
