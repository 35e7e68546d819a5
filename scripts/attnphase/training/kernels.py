"""The derivative of each sentence's loss in the student's fields.

`prepare` turns G (L, L, n) and each cell's H (cells, L, L, n), as in `risk`, into two arrays: one
that the cells share, and one with an entry for each. With those, `pull` maps X Q to the vector that
Xᵀ turns into the gradient. Both have the shape (cells, R, L, n).
"""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

from attnphase.model.arrays import Array, Tensor
from attnphase.model.task import Task


@dataclass(frozen=True)
class Kernel:
    supports: Callable[[Task], bool]
    prepare: Callable[[Array, Array, int], tuple[Array, Array]]
    pull: Callable[[Task, Tensor, Tensor, Tensor, int, ModuleType], Tensor]


def _prepare_general(G: Array, H: Array, d: int) -> tuple[Array, Array]:
    scale = d**-0.5  # the chain rule through z, folded into the small arrays
    return scale * G, scale * H


def _pull_general(task: Task, XQ: Tensor, G: Tensor, H: Tensor, d: int, xp: ModuleType) -> Tensor:
    """Any attention and any length: ∂ℓ/∂S = S G − H."""
    z = XQ.swapaxes(0, 2) * d**-0.5
    S, pull = task.student.linearise(z, xp)
    dS = sum(S[:, k, None] * G[k, :, None] for k in range(task.L)) - xp.moveaxis(H, 0, 2)
    return pull(dS).swapaxes(0, 2)


def _supports_pair(task: Task) -> bool:
    return task.L == 2 and task.student.is_papers


def _prepare_pair(G: Array, H: Array, d: int) -> tuple[Array, Array]:
    own, other = [0, 1], [1, 0]
    slope = (G[0, 0] + G[1, 1] - 2 * G[0, 1]) / 2
    offset = (G[own, own] - G[other, other]) / 2 - H[:, own, own] + H[:, own, other]
    scale = 0.25 / d  # the fields stay unscaled
    return scale * slope, scale * offset


def _pull_pair(
    task: Task, z: Tensor, slope: Tensor, offset: Tensor, d: int, xp: ModuleType
) -> Tensor:
    """Two tokens: the loss is quadratic in t_l = 2 S_ll − 1 = tanh(z_l·(z_l − z_other)/2)."""
    delta = z[:, :, 0] - z[:, :, 1]
    scores = z * (delta * (0.5 / d))[:, :, None]
    t = xp.tanh(scores[:, 0] if z.shape[1] == 1 else scores.sum(1))
    t[:, 1] *= -1
    g = t * slope
    g += offset
    t *= t
    g -= g * t
    g[:, 1] *= -1
    pull = g[:, None] * z
    common = pull[:, :, 0] + pull[:, :, 1]
    dz = g[:, None] * delta[:, :, None]
    dz[:, :, 0] += common
    dz[:, :, 1] -= common
    return dz


# The fastest first.
KERNELS = {
    "pair": Kernel(_supports_pair, _prepare_pair, _pull_pair),
    "general": Kernel(lambda task: True, _prepare_general, _pull_general),
}


def kernel_for(task: Task) -> Kernel:
    return next(kernel for kernel in KERNELS.values() if kernel.supports(task))
