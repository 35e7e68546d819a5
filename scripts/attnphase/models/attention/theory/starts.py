"""Informed starts for each branch.

A unit is one column of a head, with its key if that is untied. A start gives each unit a role: to
carry one of the teacher's columns, to carry positions, or to be bare. Several heads can hold those
roles apart, each head its own, or together, in their sum and their differences.

For two heads of rank one, the starts are:

    branch        the two units are          first unit    second unit
    semantic      the heads, or sum and      teacher       bare
    positional    difference: both are       positions     bare
    neither       tried                      bare          bare
    mixed         the heads                  teacher       positions
    shared        their sum and difference   teacher       positions
"""

from dataclasses import dataclass

import numpy as np

from attnphase.model.arrays import Array
from attnphase.models.attention.branches import OVERLAPS
from attnphase.models.attention.model import Family
from attnphase.models.attention.positions import START_M, positional_patterns
from attnphase.theory.state import Layout, State

# Starts lie near the fixed points of the paper's model. Each further unit is smaller than the one
# before, since two equal columns would stay equal.
START_A = 0.8  # in units of σ√β*
START_S, START_S_BARE = 0.1, 0.2  # beside an overlap, and in a column with none
START_V_HAT = 0.03  # in units of α σ²
NEXT_C, NEXT_S = 0.7, 0.9
UNTYING = 0.3  # the s of the difference of query and key, against that of their sum
POSITIONAL = -1  # the sector of all positional units


@dataclass(frozen=True)
class Roles:
    """For each unit: its teacher's column or −1, whether it is positional, and its sector."""

    teacher: Array
    positional: Array
    sectors: Array


def starts(alpha: float, model: Family, ridge: float, branch: str) -> list[State]:
    w = ridge / model.sigma**2 + START_V_HAT * alpha * model.sigma**2
    if branch == "shared" and model.heads == 1:
        return []
    frames = {"mixed": [False], "shared": [True]}.get(branch, [True, False])
    has_m = "m" in OVERLAPS[branch]
    patterns = positional_patterns(model.L)[: None if has_m else 1]
    # Untied, the key may point against the query: a token then looks away from its own position.
    signs = (1, -1) if has_m and not model.tied else (1,)
    return [
        _state(alpha, model, w, branch, roles, together, pattern, sign)
        for together in (frames if model.heads > 1 else [False])
        for roles in _roles(model, branch, together)
        for pattern in patterns
        for sign in signs
    ]


def _roles(model: Family, branch: str, together: bool) -> list[Roles]:
    units, r_star = model.student_rank * model.heads, model.teacher_rank
    has_m, unit = "m" in OVERLAPS[branch], np.arange(units)
    if "theta" not in OVERLAPS[branch]:
        shares = [0]
    else:
        shares = (
            list(range(1, max(1, min(units - 1, r_star)) + 1)) if has_m else [min(units, r_star)]
        )
    found = []
    for taken in shares:
        first = min(taken, units - 1)  # a single unit has both overlaps on the branch `mixed`
        teacher = np.where(unit < taken, unit, -1)
        positional = has_m & (unit >= first) & (unit < first + model.L - 1)
        found.append(Roles(teacher, positional, np.where(positional, POSITIONAL, unit)))
        spare = (teacher < 0) & ~positional
        if model.heads > 1 and branch == "mixed" and spare.any():  # it may join either side
            sectors = found[-1].sectors
            found.append(Roles(np.where(spare, 0, teacher), positional, sectors * ~spare))
            found.append(Roles(teacher, positional | spare, np.where(spare, POSITIONAL, sectors)))
    return found


def _state(
    alpha: float,
    model: Family,
    w: float,
    branch: str,
    roles: Roles,
    together: bool,
    pattern: Array,
    sign: int,
) -> State:
    units, L, sides = len(roles.sectors), model.L, model.student.sides
    semantic = roles.teacher[:, None] == np.arange(model.teacher_rank)
    frame = np.linalg.qr(np.column_stack([pattern, np.eye(L - 1)]))[0]
    c, order = np.zeros((L - 1, units)), np.arange(roles.positional.sum())
    size = START_M * np.sqrt(L - 1) / model.position_strength
    c[:, roles.positional] = size * frame[:, order % (L - 1)] * NEXT_C**order
    a = START_A * model.sigma * model.teacher_scale * semantic
    s = np.where(semantic.any(1) | roles.positional, START_S, START_S_BARE)
    s = s * min(1.0, np.sqrt(alpha)) * NEXT_S ** np.arange(units)
    positional, sectors = roles.positional, roles.sectors
    if together and units > 2:  # no symmetry keeps the sum and the differences uncoupled
        semantic = np.full_like(semantic, "theta" in OVERLAPS[branch])
        positional, sectors = np.full(units, "m" in OVERLAPS[branch]), np.zeros(units, int)
    # Each unit's overlaps lie in its first column: the sum of query and key, or their difference.
    scale = np.sqrt(model.heads * sides)
    leading, spread = np.eye(sides)[0], np.array([1, UNTYING])[:sides]
    semantic, positional, sectors = (x.repeat(sides, 0) for x in (semantic, positional, sectors))
    basis = _basis(model, together, np.where(roles.positional, sign, 1))
    layout = Layout(basis, semantic, positional, sectors)
    c, a, s = np.kron(c, leading), np.kron(a, leading[:, None]), np.kron(s, spread)
    F = np.eye(model.R) / w**0.5
    return State(scale * a, scale * c, np.diag(scale * s), F, layout, model.geometry)


def _basis(model: Family, together: bool, signs: Array) -> Array:
    """The columns of each unit, in terms of those of Q. `signs` has each unit's sign of its key."""
    H, r, sides = model.heads, model.student_rank, model.student.sides
    heads = np.linalg.qr(np.tril(np.ones((H, H))))[0] if together else np.eye(H)
    basis = np.zeros((H, sides, r, H * r, sides))
    for unit, sign in enumerate(signs):
        pair = np.array([[1, 1], [sign, -sign]])[:sides, :sides] / np.sqrt(sides)
        basis[:, :, unit % r, unit] = heads[:, unit // r, None, None] * pair
    return basis.reshape(model.R, model.R)
