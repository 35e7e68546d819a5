from attnphase import Model


class Squares(Model):
    """Least squares on noisy labels. Without a ridge its error peaks where it just fits them."""

    noise: float = 0.5
    directions, columns = ("teacher",), ("w",)

    def draw(self, random):
        u = random.normal(1, 1)
        return u, u[:, 0, 0] + self.noise * random.normal()

    def loss(self, y, z):
        return (y - z[:, 0, 0]) ** 2 / 2
