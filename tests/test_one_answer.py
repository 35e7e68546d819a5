"""Curves, single points and thresholds come from the same fixed points."""

from dataclasses import replace

import numpy as np
import pytest

import attnphase
from attnphase.family.theory.nodes import make_nodes
from attnphase.family.thresholds.critical import alpha_c_and_l
from attnphase.theory import equations as eq
from attnphase.theory.find import find
from attnphase.theory.solve import solve
from attnphase.theory.stability import growth
from attnphase.theory.weak import reweighted
from attnphase.thresholds import neighbours
from attnphase.thresholds.curves import octave
from attnphase.thresholds.landscape import Landscape
from helpers import system

SMALL_RIDGE = system(ridge=0.001)
slow = pytest.mark.slow


def with_overlap(state, name, size):
    one = np.ones((1, 1))
    if name == "m":
        return replace(state, c=size * one, layout=replace(state.layout, free_c=one[0] > 0))
    return replace(state, a=size * one, layout=replace(state.layout, free_a=one > 0))


@pytest.mark.parametrize("name", ["m", "theta"])
def test_weights_give_the_same_equations_and_at_zero_the_growth_factor(name):
    task = system(token_correlation=0.3, condition=5)
    flat, nodes = find(1, task, "neither", 2**11).saddle.state, make_nodes(task.model, 2**15)

    def factor(size, weak):
        state = with_overlap(flat, name, size)
        hats = eq.conjugates(1, task, state, reweighted(task, state, nodes, weak))
        _, theta, m, _ = eq.overlaps(task, hats)
        return m[0, 0] / size if name == "m" else theta.item() / (task.sigma * size)

    assert factor(0.12, (name,)) == pytest.approx(factor(0.12, ()), rel=0.02)
    assert factor(1e-4, (name,)) == pytest.approx(growth(1, task, flat, nodes)[name], rel=0.005)


def test_the_noise_of_the_nodes_holds_up_no_branch():
    """On 2¹⁸ nodes the potential rises all the way from θ = 0 to 0.11 at α = 0.755."""
    land = Landscape(SMALL_RIDGE)
    thetas = [land.point("semantic", a, land.count).values.get("theta") for a in (0.8, 0.78, 0.755)]
    assert thetas[0] > thetas[1] > 0 and thetas[2] is None
    assert thetas[1] == find(0.78, SMALL_RIDGE, "semantic", land.count).values["theta"]


@slow
@pytest.mark.parametrize("task, status", [(SMALL_RIDGE, "continuous"), (system(sigma=1), "found")])
def test_a_curve_has_what_solve_has_and_begins_at_the_threshold(task, status):
    land = Landscape(task)
    land.rungs = [0.45, 0.7, 1.0, 1.4]
    critical = alpha_c_and_l(land)[0]
    curve = [point for point in octave(Landscape(task), 0.5) if point["branch"] == "semantic"]
    first = next(k for k, point in enumerate(curve) if point["status"] != "absent")
    for point in curve[first - 2 : first + 3]:
        single = solve(point["alpha"], task, "semantic")
        assert single.status == point["status"]
        if single.values:
            assert abs(single.values["theta"] - point["theta"]) <= 4 * point["theta_err"]
    assert curve[first - 1]["alpha"] - critical.error <= critical.value
    assert critical.value <= curve[first]["alpha"] + critical.error
    thetas = [point["theta"] / task.sigma**2 for point in curve[first:]]
    assert thetas == sorted(thetas) and critical.status == status
    assert (thetas[0] < 0.2) == (status == "continuous")


@slow
def test_two_heads_jump_before_their_positional_minimum_turns_unstable():
    rows = attnphase.sweep("theory", alpha=[0.62, 0.75], omega=0.3, heads=2, progress=False)
    below, above = (own.set_index("branch") for _, own in rows.groupby("alpha"))
    assert below.stable.positional and below.is_global.positional and below.theta.mixed > 0.01
    assert above.is_global.mixed
    land = Landscape(system(heads=2), 1)
    land.rungs = [0.45, 0.7, 1]
    critical = alpha_c_and_l(land)[0]
    assert critical.status == "found" and 0.62 < critical.value < 0.72


def test_a_point_between_neighbours_is_the_one_that_a_search_finds():
    land = Landscape(task := system())
    known = [land.point("semantic", alpha, land.count) for alpha in (1.4, 2.0)]
    between, alone = neighbours.continued(known, 1.7), find(1.7, task, "semantic", land.count)
    assert between.values == pytest.approx(alone.values, rel=1e-3)
    assert neighbours.continued(known, 2.1) is None


def test_neighbours_say_nothing_across_an_onset():
    land = Landscape(system())
    known = [land.point("semantic", alpha, land.count) for alpha in (0.3, 0.45, 0.7, 1.0)]
    assert neighbours.absent(known, 0.37, land.count).status == "absent"
    assert find(0.37, land.system, "semantic", land.count).status == "absent"
    assert known[2].status == "absent" != known[3].status
    assert not neighbours.absent(known, 0.85, land.count) and not neighbours.continued(known, 0.85)
