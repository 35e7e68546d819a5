"""Whether several heads stay as they are, or turn from working apart to sharing, or back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

import numpy as np

from attnphase.models.attention.heads import by_head
from attnphase.theory.chart import Chart
from attnphase.theory.newton import instability
from attnphase.theory.state import Layout, State
from attnphase.theory.system import System


def of_heads(state: State, heads: int) -> Mapping[str, float]:
    """What each head carries, and how far they have split the work."""
    basis = state.basis
    return cast(
        Mapping[str, float],
        by_head(state.geometry.sigma * basis @ state.a, state.m @ basis.T, heads),
    )


def split_growth(alpha: float, system: System, branch: str, state: State) -> float:
    """1 plus the largest rate at which what the branch holds at zero would grow, if it were free.

    That turns the heads into each other. Where nothing is held, it is the rate of all else.
    """
    old, sectors = state.layout, state.layout.sectors
    whole = Layout(old.basis, np.ones_like(old.free_a), np.ones_like(old.free_c), 0 * sectors)
    chart = Chart(system, branch, replace(state, layout=whole))
    held = ~np.concatenate([state.free, *[state.coupled[chart.lower]] * len(state.factors)])
    held = np.pad(held, (0, chart.size - chart.last))
    held = held if held.any() else ~held
    inner = chart.inner(system.counts.most)  # the rate is small
    return 1 + instability(chart.jacobian(alpha, inner, chart.conjugates(inner), held)[held])
