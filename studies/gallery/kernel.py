from attnphase import Model


class Kernel(Model):
    """Ridge regression on tokens whose variances fall as a power, as a kernel's eigenvalues do."""

    capacity: float = 1.5
    source: float = 0.5
    directions, columns = ("teacher",), ("w",)

    def coordinates(self, i, d, random):
        rank = i + 1.0
        return d * rank**-self.capacity, rank[:, None] ** -(0.5 + self.capacity * self.source)

    def draw(self, random):
        u = random.normal(1, 1)
        return u, u[:, 0, 0]

    def loss(self, y, z):
        return (y - z[:, 0, 0]) ** 2 / 2
