"""One branch at one α, on a given number of nodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from attnphase import progress
from attnphase.model.arrays import Array
from attnphase.model.estimate import SCRAMBLES, standard_error
from attnphase.theory import equations as eq
from attnphase.theory.nodes import Nodes
from attnphase.theory.saddle import Saddle, descend
from attnphase.theory.stability import growth, thawed
from attnphase.theory.state import State
from attnphase.theory.system import System
from attnphase.theory.weak import WEAK, nudged, weak_overlaps

RESIDUAL = 2e-3  # `converged` needs an undamped residual below this
HOPELESS = 0.7  # a growth factor that no number of nodes would take to 1
KINKED = 0.02  # the share of the minima on a kink of the loss, past which the status says so
ALIKE = 0.1  # the `distance` under which two ends of a search are one fixed point


@dataclass(frozen=True)
class FixedPoint:
    """A branch at one α. `values` is empty if it is absent; `replicas` has them by scramble."""

    alpha: float
    system: System
    branch: str
    status: str
    count: int
    saddle: Saddle
    values: dict[str, float] = field(default_factory=dict)
    replicas: dict[str, Array] = field(default_factory=dict)
    odds: float | None = None  # of `odds_of`, if they are known

    @property
    def nodes(self) -> Nodes:
        return self.system.nodes(self.count, self.branch, bool(self.saddle.weak))

    @property
    def own_nodes(self) -> Nodes:
        """For work beside the point itself. If it met no second minimum, none is sought."""
        nodes = self.nodes
        return nodes if self.saddle.jumps else replace(nodes, kicks=nodes.kicks[:, :0])

    @property
    def errors(self) -> dict[str, float]:
        return {name: standard_error(values) for name, values in self.replicas.items()}

    @property
    def relative_errors(self) -> dict[str, float]:
        """Of the values that have a target. Zero for one that is exactly zero."""
        errors, sizes = self.errors, {k: abs(self.values[k]) for k in self.system.targets}
        return {k: errors[k] / size if size > 0 else 0.0 for k, size in sizes.items()}


def find(alpha: float, system: System, branch: str, count: int) -> FixedPoint:
    """The branch on `count` nodes, from informed starts, without an error estimate."""
    return find_all(alpha, system, branch, count)[0]


def find_all(alpha: float, system: System, branch: str, count: int) -> list[FixedPoint]:
    """Each minimum that the starts lead to, the lowest first; or else one that is absent."""
    coarse, ends = min(count, system.counts.search), list[FixedPoint]()
    for group in system.starts(alpha, branch):
        found = [descended(alpha, system, branch, Saddle(x), coarse, tolerance=3e-3) for x in group]
        ends.append(min(found, key=_rank))
    for end in [point for point in ends[:1] if point.status != "absent"]:
        if second := system.second_start(end.saddle.state):
            ends.append(descended(alpha, system, branch, Saddle(second), coarse, tolerance=3e-3))
    if not ends:
        nothing = Saddle(system.starts(alpha, system.branches[0])[0][0])
        return [FixedPoint(alpha, system, branch, "absent", count, nothing)]
    if not system.ranks_late:
        ends = distinct(sorted(ends, key=_rank))
        ends = [point for point in ends if point.status != "absent"] or ends
    finer = [
        revived(replace(x, count=count)) if x.status == "absent" else follow(x, count) for x in ends
    ]
    lowest, *others = distinct(sorted(finer, key=_rank))
    return [lowest, *(point for point in others if point.status != "absent")]


def _rank(point: FixedPoint) -> tuple[bool, float]:
    return point.status == "absent", point.saddle.loss


def distinct(points: Sequence[FixedPoint]) -> list[FixedPoint]:
    """Each but those that repeat an earlier one. All that are absent count as one."""

    def repeats(first: FixedPoint, second: FixedPoint) -> bool:
        absent = [point.status == "absent" for point in (first, second)]
        return all(absent) or (not any(absent) and distance(first, second) < ALIKE)

    kept: list[FixedPoint] = []
    for point in points:
        kept += [] if any(repeats(point, other) for other in kept) else [point]
    return kept


def distance(first: FixedPoint, second: FixedPoint) -> float:
    """The largest difference of their squared overlaps, relative to the largest of those."""
    a, b = (point.system.invariants(point.saddle.state) for point in (first, second))
    return float(np.abs(a - b).max() / (max(a.max(), b.max()) + 1e-300))


def follow(point: FixedPoint, count: int) -> FixedPoint:
    """Continue a fixed point to other nodes."""
    moved = descended(point.alpha, point.system, point.branch, point.saddle, count)
    return revived(moved) if moved.status == "absent" else moved


def revived(lost: FixedPoint, odds: float | None = None) -> FixedPoint:
    """Seek a lost branch again on its nodes, if its overlap would grow from zero."""
    odds = odds_of(lost) if odds is None else odds
    if odds > 0:
        state = nudged(lost.system, lost.saddle.state)
        if lost.system.thaws(state):  # the overlap has gone with its column
            state = lost.system.starts(lost.alpha, lost.branch)[0][0]
        start = Saddle(state, weak=weak_overlaps(lost.system, state))
        lost = descended(lost.alpha, lost.system, lost.branch, start, lost.count)
    return replace(lost, odds=odds)


def odds_of(point: FixedPoint) -> float:
    """By how many standard errors the growth factor of a weak or lost overlap, at zero, exceeds 1.

    It is −∞ if there is no such overlap, or nothing for it to grow out of.
    """
    alpha, system, state = point.alpha, point.system, point.saddle.state
    weak = system.faint(state, point.branch) or list(point.saddle.weak)
    if not weak:
        return -np.inf
    others = tuple(name for name in point.saddle.weak if name not in weak)
    start = Saddle(system.without(weak, state), weak=others)
    if point.count > system.counts.search:  # most are turned down on a few nodes
        few = replace(point, count=system.counts.search).nodes
        start = descend(alpha, system, start, few, tolerance=3e-3)
        rough = growth(alpha, system, start.state, few)
        if min(rough.get(name, 0.0) for name in weak) < HOPELESS:
            return -np.inf
    flat = descend(alpha, system, start, point.nodes, tolerance=1e-3)
    if flat.state.rank < state.rank and not system.thaws(flat.state):
        return -np.inf
    nodes = replace(point, saddle=flat).own_nodes
    whole = thawed(alpha, system, flat.state, nodes)[0]
    each = [growth(alpha, system, whole, nodes.scramble(k)) for k in range(SCRAMBLES)]
    factors = [np.array([own.get(name, 0.0) for own in each]) for name in weak]
    return min(float(x.mean() - 1) / (standard_error(x) + 1e-12) for x in factors)


def by_scramble(point: FixedPoint) -> list[tuple[Saddle, Nodes]]:
    """Solve again on each independent scramble: their scatter is the quadrature error."""
    rules = [point.own_nodes.scramble(k) for k in range(SCRAMBLES)]
    return [
        (descend(point.alpha, point.system, point.saddle, nodes, 2e-3), nodes) for nodes in rules
    ]


def with_errors(point: FixedPoint) -> FixedPoint:
    if point.replicas or point.status == "absent":
        return point
    rows = [_observe(point.system, saddle, nodes) for saddle, nodes in by_scramble(point)]
    return replace(point, replicas={k: np.array([row[k] for row in rows]) for k in rows[0]})


def descended(
    alpha: float, system: System, branch: str, start: Saddle, count: int, tolerance: float = 5e-4
) -> FixedPoint:
    def give_up(state: State) -> bool:
        return system.has_left(state, branch)

    progress.doing(f"solving the {branch} branch at α = {alpha:.4g} on {count:,} nodes")

    def nodes(saddle: Saddle) -> Nodes:
        return system.nodes(count, branch, bool(saddle.weak))

    saddle = _descend_by_strength(alpha, system, start, nodes, tolerance, give_up)
    if saddle.residual > max(RESIDUAL, 5 * tolerance) and not give_up(saddle.state):
        # Curvatures learnt elsewhere, or across a kink, can stop the descent early.
        afresh = Saddle(saddle.state, weak=saddle.weak)
        saddle = descend(alpha, system, afresh, nodes(afresh), tolerance / 5, give_up)
    if give_up(saddle.state):
        return FixedPoint(alpha, system, branch, "absent", count, saddle)
    status = "converged" if saddle.residual <= RESIDUAL else "not_converged"
    status = "kinked" if saddle.kinked > KINKED else status
    return FixedPoint(
        alpha, system, branch, status, count, saddle, _observe(system, saddle, nodes(saddle))
    )


def _descend_by_strength(
    alpha: float,
    system: System,
    saddle: Saddle,
    nodes: Callable[[Saddle], Nodes],
    tolerance: float,
    give_up: Callable[[State], bool],
) -> Saddle:
    """Change the quadrature of an overlap when it turns weak, or grows well out of being so."""

    def suited(state: State) -> tuple[str, ...]:
        weak, nearly = (weak_overlaps(system, state, bound) for bound in (WEAK, 1.5 * WEAK))
        return tuple(name for name in nearly if name in (*weak, *saddle.weak))

    def stop(state: State) -> bool:
        return give_up(state) or suited(state) != saddle.weak

    for _ in range(3):
        saddle = descend(alpha, system, saddle, nodes(saddle), tolerance, stop)
        if give_up(saddle.state) or suited(saddle.state) == saddle.weak:
            return saddle
        saddle = replace(saddle, weak=suited(saddle.state), learnt=False)
    return descend(alpha, system, saddle, nodes(saddle), tolerance, give_up)


def _observe(system: System, saddle: Saddle, nodes: Nodes) -> dict[str, float]:
    error = eq.test_error(system, saddle.state, nodes)
    return system.values(saddle.state) | {"train_loss": saddle.loss, "test_error": error}
