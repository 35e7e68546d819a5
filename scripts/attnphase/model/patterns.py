"""The branches of a model: each holds at zero the overlaps that some of its symmetries forbid.

Symmetries that commute share a basis of the columns, such as the sum and the difference of two
heads. In that basis each entry of a is either free or zero, and columns that the symmetries treat
differently are uncorrelated.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from attnphase.model.arrays import Array
from attnphase.model.base import Model
from attnphase.model.memory import remembered
from attnphase.model.symmetry import Symmetry, symmetries

NONE = "none"  # the branch with no overlap
MOST_PATTERNS = 32  # beyond, those with the fewest symmetries are kept, and they hold the others


@dataclass(frozen=True, eq=False)
class Pattern:
    kept: tuple[Symmetry, ...]
    basis: Array  # (R, R)
    free: Array  # (R, K) of bool, in the basis
    sectors: Array  # (R,) of int

    @classmethod
    def keeping(cls, wanted: Sequence[Symmetry], R: int, K: int) -> "Pattern":
        """Each of these in turn, if it commutes with those before."""
        kept: list[Symmetry] = []
        for g in wanted:
            kept += [g] if all(map(g.commutes, kept)) else []
        blend = sum((np.log(k + 2) * g.T for k, g in enumerate(kept)), np.zeros((R, R)))
        basis = np.linalg.eigh(blend)[1].round(12)
        basis = basis * np.sign(basis[(basis != 0).argmax(0), range(R)])
        basis = basis[:, np.lexsort(-basis[::-1])]
        signs = np.array([np.diag(basis.T @ g.T @ basis) > 0 for g in kept]).reshape(-1, R)
        flips = np.array([g.D > 0 for g in kept]).reshape(-1, K)
        free = (signs[:, :, None] == flips[:, None, :]).all(0)
        sectors = (signs[:, :, None] == signs[:, None, :]).all(0).argmax(1)
        return cls(tuple(kept), basis, free, sectors)

    @property
    def directions(self) -> tuple[bool, ...]:
        """Which of them it overlaps."""
        return tuple(bool(column.any()) for column in self.free.T)

    def part(self, a: Array) -> Array:
        """Of a (R, K), what this pattern allows."""
        return self.basis @ (self.basis.T @ a * self.free)

    @cached_property
    def projector(self) -> Array:
        """`part`, on the flattened a."""
        units = np.eye(self.free.size).reshape(-1, *self.free.shape)
        return np.array([self.part(unit).ravel() for unit in units])

    def is_fixed_by(self, g: Symmetry) -> bool:
        return np.allclose(g.even @ self.projector, self.projector)


@remembered(16)
def patterns(model: Model) -> dict[str, Pattern]:
    """Under the model's own names, where it gives any."""
    return {model.branch_names.get(name, name): x for name, x in by_directions(model).items()}


@remembered(16)
def by_directions(model: Model) -> dict[str, Pattern]:
    """By name, the most symmetric first. Of those that a symmetry maps to each other, one."""
    found, hints = _all(model), named_starts(model)
    named: dict[str, Pattern] = {}
    for directions in dict.fromkeys(p.directions for p in found):
        rivals = [p for p in found if p.directions == directions]
        usual = [a * directions for a in (*hints, diagonal(model))]
        fitting = [p for a in usual for p in rivals if _distance(model, p, a) < 1e-9]
        for p in rivals:
            is_plain = p is [*fitting, *rivals][0]
            named[_joined(model, directions) if is_plain else _by_columns(model, p)] = p
    return dict(sorted(named.items(), key=lambda item: item[1].free.sum()))


def named_starts(model: Model) -> list[Array]:
    return [np.array(a, float) for a in model.starts.values()]


def oriented(model: Model, a: Array) -> Symmetry:
    """What takes a to that of its images which is nearest to the first start. T is any turn."""
    preferred = [*named_starts(model), diagonal(model)][0]
    preferred = preferred + 1e-3 / np.arange(1, a.size + 1).reshape(a.shape)
    T, D = np.eye(len(a)), np.ones(a.shape[1])
    for _ in range(a.size):
        g = max(symmetries(model), key=lambda g: (g.of(a) * preferred).sum(), default=None)
        if g is None or ((g.of(a) - a) * preferred).sum() <= 1e-12:
            break
        a, T, D = g.of(a), g.T @ T, g.D * D
    return Symmetry(T, D)


def nearest(model: Model, pattern: Pattern, a: Array) -> Array:
    """Of a and its mirror images, the one that the pattern allows the most of."""
    images = [a, *(g.of(a) for g in symmetries(model))]
    return max(images, key=lambda image: np.linalg.norm(pattern.part(image)).round(9))


def distances(model: Model, a: Array) -> dict[str, float]:
    """For each branch, the norm of that part of a which it forbids."""
    return {name: _distance(model, pattern, a) for name, pattern in patterns(model).items()}


def _distance(model: Model, pattern: Pattern, a: Array) -> float:
    image = nearest(model, pattern, a)
    return float(np.linalg.norm(image - pattern.part(image)))


def _all(model: Model) -> list[Pattern]:
    """From no symmetry down, by adding one at a time. Then the most symmetric come first."""
    group, shape = symmetries(model), (len(model.columns), len(model.directions))
    found: list[Pattern] = []
    waiting, seen = [list[Symmetry]()], set[bytes]()
    while waiting and len(found) < MOST_PATTERNS:
        first = Pattern.keeping(waiting.pop(0), *shape)
        if _key(first.projector) not in seen:
            seen |= _images(first.projector, group)
            pattern = Pattern.keeping([*first.kept, *filter(first.is_fixed_by, group)], *shape)
            found.append(pattern)
            broken = [g for g in group if not pattern.is_fixed_by(g)]
            waiting += [[*first.kept, g] for g in broken if all(map(g.commutes, first.kept))]
    return sorted(found, key=lambda pattern: pattern.free.sum())


def _images(projector: Array, group: Sequence[Symmetry]) -> set[bytes]:
    mirrors = [2 * g.even - np.eye(len(projector)) for g in group]
    waiting, found = [projector], {_key(projector)}
    while waiting:
        last = waiting.pop()
        for image in (mirror @ last @ mirror for mirror in mirrors):
            if _key(image) not in found:
                found.add(_key(image))
                waiting.append(image)
    return found


def _key(projector: Array) -> bytes:
    return (projector.round(6) + 0.0).tobytes()


def diagonal(model: Model) -> Array:
    """Each direction in a column of its own, as far as those go."""
    R, K = len(model.columns), len(model.directions)
    return np.equal.outer(np.arange(R), np.arange(K) % R).astype(float)


def _joined(model: Model, chosen: Sequence[bool]) -> str:
    return "+".join(x for x, used in zip(model.directions, chosen, strict=True) if used) or NONE


def _by_columns(model: Model, pattern: Pattern) -> str:
    """Such as `head1+head2: common; head1-head2: signed`."""
    parts = []
    for column, free in zip(pattern.basis.T, pattern.free, strict=True):
        terms = zip(column, model.columns, strict=True)
        name = "".join(f"{'+' if x > 0 else '-'}{own}" for x, own in terms if x)[1:]
        parts += [f"{name}: {_joined(model, free)}"] if free.any() else []
    return "; ".join(parts)
