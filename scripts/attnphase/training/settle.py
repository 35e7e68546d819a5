"""L-BFGS until a run rests: the optimizer `lbfgs`, and what `settle` adds to any other.

SciPy's takes longer to load than a cell takes to train, runs one cell at a time on the host, and
needs the risk's value, which costs several gradients. Here a step is judged by its two gradients,
and the cells of a batch share their products. Each cell's path is its own.
"""

from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from attnphase import progress
from attnphase.model.arrays import Array, Tensor
from attnphase.training.optimizer import Watch
from attnphase.training.rest import at_rest, is_level
from attnphase.training.risk import Risk

MEMORY = 12  # pairs of a step and the change of the gradient over it
MOST_STEPS = 3000
SLACK = 1e-9  # as `rest.SLACK`. At 10⁻⁵, one run in fifteen stops on a plateau that it would leave.
PATIENCE = 100  # steps in which R must fall, or the gradient is only its own rounding
LONGEST = 0.1  # step, as a share of ‖Q‖, so that a run stays in its basin
TIGHTENINGS = 3  # how often a run that the test of rest turns down goes on, at a tenth of the slack

Pair = tuple[Tensor, Tensor, Tensor]  # s, y and 1/(s·y), which is 0 where nothing was learnt


def settled(risk: Risk, Q: Tensor, losses: Array, watch: Watch | None = None) -> Tensor:
    """The weights at rest, or as far as the steps take them. `losses` are `Risk.size`."""
    progress.doing("descending by L-BFGS until the run rests")
    put, final, cells, steps = risk.backend.put, 1 * Q, np.arange(len(Q)), np.zeros(len(Q))

    def seen(among: Array, Q: Tensor) -> None:
        steps[cells[among]] += 1
        if watch:
            watch(cells[among], put(steps[cells[among]]), Q)

    for slack in SLACK * 0.1 ** np.arange(TIGHTENINGS + 1):
        own, index = risk.select(cells), put(cells)
        final[index], G = _descend(own, final[index], put(slack * losses[cells]), seen)
        end = final[index]
        resting = at_rest(own, end, G, losses[cells])
        # As the run will be judged: by its last R, and after that test has shifted lazy tokens.
        size = own.size(end, own.value(end))
        resting &= is_level(own, own.steepest(end, own.gradient(end)), size)
        cells = cells[~resting]
        if not len(cells):
            break
    return final


def _descend(
    risk: Risk, Q: Tensor, slack: Tensor, seen: Callable[[Array, Tensor], None]
) -> tuple[Tensor, Tensor]:
    """Until ‖∇R‖²/(2λ) is below `slack`, or rounding stops it. It gives Q and ∇R."""
    xp, backend, cells = risk.xp, risk.backend, np.arange(len(Q))
    smooth, pairs = risk.gradient(Q), deque[Pair](maxlen=MEMORY)
    G = risk.steepest(Q, smooth)
    final, final_G = 1 * Q, 1 * G
    goal = 2 * risk.softest * slack[:, None, None]
    scale, share = 0.1 / risk.softest, xp.ones_like(risk.ridge)
    reached, least = xp.full_like(goal, np.inf), _dot(G, G)
    for step in range(1, MOST_STEPS + 1):
        least = xp.minimum(least, _dot(G, G))
        if step % PATIENCE == 0:  # then it stops where that rounding is about as small as it gets
            before, reached = reached, backend.put(risk.value(Q))[:, None, None]
            goal, least = xp.where(reached < before, goal, 2 * least), _dot(G, G)
            if (reached >= before).any():
                risk.tokens.sharpen()
        going = backend.get((_dot(G, G) > goal) & (share > 1e-6)).ravel()
        if not going.all():
            final[backend.put(cells)], final_G[backend.put(cells)] = Q, G
            if not going.any():
                return final, final_G
            keep = backend.put(going)
            cells, risk = cells[going], risk.select(np.flatnonzero(going))
            Q, G, smooth = (x[keep] for x in (Q, G, smooth))
            goal, scale, share = (x[keep] for x in (goal, scale, share))
            reached, least = reached[keep], least[keep]
            pairs = deque(((s[keep], y[keep], rho[keep]) for s, y, rho in pairs), MEMORY)
        s = -share * _newton(G, pairs, scale)
        reach = LONGEST * (_dot(Q, Q) ** 0.5 + 0.1 * risk.d**0.5)
        s = risk.allowed(Q, s * xp.clip(reach / _dot(s, s) ** 0.5, 0, 1), G)
        new = risk.gradient(Q + s)
        y, slope = xp.nan_to_num(new - smooth) * (s != 0), _dot(s, G)
        curvature = _dot(s, y)
        good = 2 * slope + _dot(s, new - smooth) < 0  # R has fallen, by the trapezoid rule
        convex = curvature > -0.01 * slope
        pairs.append((s, y, xp.where(convex, 1 / curvature, 0.0)))
        scale = xp.where(convex, curvature / _dot(y, y), scale)
        # Where R is flat or concave, longer steps lead off a saddle.
        share = xp.where(good, xp.where(convex, 1.0, xp.clip(2 * share, 0, 1e6)), 0.5 * share)
        Q, smooth = xp.where(good, Q + s, Q), xp.where(good, new, smooth)
        G = risk.steepest(Q, smooth)
        seen(cells, Q)
    final[backend.put(cells)], final_G[backend.put(cells)] = Q, G
    return final, final_G


def _newton(G: Tensor, pairs: Sequence[Pair], scale: Tensor) -> Tensor:
    """H⁻¹ G, by Nocedal's two loops."""
    weights = []
    for s, y, rho in reversed(pairs):
        weights.append(rho * _dot(s, G))
        G = G - weights[-1] * y
    G = scale * G
    for s, y, rho in pairs:
        G = G + (weights.pop() - rho * _dot(y, G)) * s
    return G


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return a.reshape(len(a), 1, -1) @ b.reshape(len(b), -1, 1)
