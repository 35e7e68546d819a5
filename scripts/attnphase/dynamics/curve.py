"""A learning curve in theory, with its errors from sampling and from the steps in time."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from attnphase import progress
from attnphase.dynamics import limits, paths
from attnphase.dynamics.field import MeanField, OutOfSteps, followable
from attnphase.dynamics.one_pass import OnePass, Summary
from attnphase.dynamics.sentences import SentenceSample
from attnphase.model.arrays import Array
from attnphase.model.estimate import SCRAMBLES
from attnphase.model.observables import TEST, TRAIN
from attnphase.theory.system import Start, System
from attnphase.training.observe import Trajectory, rounded
from attnphase.training.optimizer import Optimizer, is_watched
from attnphase.training.optimizers.flow import Flow
from attnphase.training.optimizers.online import Online
from attnphase.training.optimizers.sgd import SGD

Values = dict[str, Array]  # each for every replica
Row = dict[str, Any]

TARGETS = {"train_loss": 0.01, "test_error": 0.02}  # relative errors, within which a time converged
GAIN = "_gain"
# Why a curve ends early: its status from there on, and the reason.
ENDINGS: dict[type[Exception], tuple[str, str]] = {
    OutOfSteps: (
        "too_many_steps",
        f"it needs over {limits.MOST_GRADIENTS} gradients; shorten the time",
    ),
    paths.TooStiff: (
        "too_many_steps",
        "fewer steps with the same noise are unstable; take fewer of sgd",
    ),
    FloatingPointError: ("diverged", "the weights run away; take a shorter step"),
}


@dataclass
class SolvedPath:
    """A path as far as it got."""

    times: list[float] = field(default_factory=list)
    values: list[Values] = field(default_factory=list)
    ending: tuple[str, str] | None = None

    @classmethod
    def along(cls, path: Iterable[tuple[float, Values]]) -> "SolvedPath":
        found = cls()
        try:
            with np.errstate(over="raise"):
                for t, values in path:
                    found.times.append(t)
                    found.values.append(values)
        except tuple(ENDINGS) as error:
            found.ending = ENDINGS[type(error)]
        return found

    def at(self, times: Array) -> Array:
        """(times, values, replicas), and NaN past its end."""
        table = np.array([list(values.values()) for values in self.values])
        found = np.full((len(times), *table.shape[1:]), np.nan)
        inside = times <= self.times[-1] * (1 + 1e-9)
        found[inside] = CubicSpline(self.times, table)(times[inside]) if table[1:].size else table
        return found


def curve(
    system: System,
    alpha: float,
    starts: Sequence[Start],
    optimizer: Optimizer,
    gains: bool,
    effort: int,
) -> Row:
    """From the start that ends lowest, as in training. `gains` follows small overlaps too."""
    if reason := limits.left_out(system, optimizer):
        return {"status": "unsupported", "reason": reason}
    if reason := limits.too_long(optimizer):
        return {"status": "too_many_steps", "reason": reason}
    rows = [_curve(system, alpha, x, optimizer, gains, effort) for x in progress.over(starts)]
    return min(rows, key=lambda row: np.nan_to_num(row["trajectory"]["train_loss"][-1], nan=np.inf))


def _curve(
    system: System, alpha: float, start: Start, optimizer: Any, gains: bool, effort: int
) -> Row:
    if isinstance(optimizer, Online):
        times = np.union1d(_decades(alpha), np.linspace(0, alpha, 21))
        theory = OnePass(system, start, optimizer.step, effort)
        return _row(times, SolvedPath.along(_one_pass(theory, alpha, times)), 0)
    followed = followable(system, start) if gains else []
    follow = partial(_follow, lambda: MeanField(system, alpha, start, effort, followed), optimizer)
    eta, times = limits.span(optimizer)[1], _times(optimizer)
    if limits.has_momentum(optimizer):
        return _row(times, follow([]), 0)
    if not isinstance(optimizer, SGD):
        return _extrapolated(follow, times, eta, [])
    for count in paths.NOISY:
        row = _extrapolated(
            follow, times, eta, [eta * k for k in paths.merged_steps(optimizer.steps, count)]
        )
        if row["status"] != "too_many_steps":
            break
    return row


def _extrapolated(
    follow: Callable[[Sequence[float]], SolvedPath],
    times: Array,
    eta: float,
    merged_steps: Sequence[float],
) -> Row:
    """By Richardson's rule. The error is of second order in the step, or of first if merged."""
    fine = follow(merged_steps)
    if len(fine.times) < 3 or len(grid := paths.coarser(fine.times, eta)) == len(fine.times):
        return _row(times, fine, 0)
    share = 1 - eta / np.diff(fine.times).max() if merged_steps else 1 / 3
    coarse = follow(grid)
    fine.ending = fine.ending or coarse.ending
    return _row(times, fine, share * (fine.at(times) - coarse.at(times)))


def _follow(make: Callable[[], MeanField], optimizer: Any, grid: Sequence[float]) -> SolvedPath:
    mean_field = make()
    if limits.has_momentum(optimizer):
        path = paths.heavy_ball(mean_field, optimizer)
    elif isinstance(optimizer, SGD):
        path = paths.noisy(mean_field, optimizer, grid)
    else:
        path = paths.smooth(mean_field, *limits.span(optimizer), grid)
    solved = SolvedPath.along((t, _measured(mean_field, x)) for t, x in path)
    mean_field.confirm()
    return solved


def _measured(mean_field: MeanField, x: Array) -> Values:
    """A gain is the logarithm of the factor by which a small overlap has grown."""
    (m, _, scalars, small), first = (
        mean_field.student(x),
        mean_field.student(mean_field.start).small,
    )
    own = Summary(mean_field.bins.a(m), mean_field.B2(x), scalars, mean_field.gram(x))
    values = _values(mean_field.all, mean_field.alpha * mean_field.loss, own, mean_field.z)
    for name, weight in mean_field.small.items():
        values[name + GAIN] = np.log(weight.norm(small[name]) / weight.norm(first[name]))
    return values


def _one_pass(theory: OnePass, alpha: float, times: Array) -> Iterator[tuple[float, Values]]:
    nodes = theory.sentences
    for t, x in zip(times, theory.at(times), strict=True):
        z = nodes.fields(x.a, x.B2)
        loss = nodes.losses(z, nodes.arguments(x.scalars, x.gram))[0]
        yield t, _values(nodes, alpha * loss, x, z)
    nodes.confirm(z, nodes.arguments(x.scalars, x.gram))


def _values(nodes: SentenceSample, loss: Array, x: Summary, z: Array) -> Values:
    """z are the fields of the training set."""
    system, arguments = nodes.system, nodes.arguments(x.scalars, x.gram)
    each = list(map(system.summary, x.a, x.B2, arguments))
    losses = {
        "train_loss": loss + system.task.ridge * np.einsum("saa->s", x.gram) / 2,
        "test_error": nodes.test_errors(x.a, x.B2, arguments),
    }
    if system.description.observed:
        losses |= nodes.observed(TEST, nodes.fields(x.a, x.B2), arguments)
        losses |= nodes.observed(TRAIN, z, arguments)
    return losses | {name: np.array([own[name] for own in each]) for name in each[0]}


def _row(times: Array, path: SolvedPath, correction: Any) -> Row:
    """The whole correction for the steps counts as an error."""
    table = path.at(times) + correction
    shift = (np.zeros_like(table) + correction).mean(2)
    errors = np.hypot(table.std(2, ddof=1) / math.sqrt(SCRAMBLES), shift)
    trajectory: Trajectory = {"t": [rounded(t) for t in times]}
    for name, mean, error in zip(path.values[0], table.mean(2).T, errors.T, strict=True):
        trajectory |= {name: mean.tolist(), f"{name}_err": error.tolist()}
    within = [
        np.less_equal(trajectory[f"{name}_err"], share * np.abs(trajectory[name]))
        for name, share in TARGETS.items()
    ]
    ending, reason = path.ending or ("", None)
    statuses = np.where(np.all(within, 0), "converged", "not_converged")
    statuses = np.where(np.isnan(trajectory["train_loss"]), ending, statuses).tolist()
    return {
        "status": statuses[-1],
        "reason": reason,
        "trajectory": trajectory,
        "statuses": statuses,
    }


def _times(optimizer: Any) -> Array:
    """For steps of one length, those that training records, or all of a few."""
    if isinstance(optimizer, Flow):
        return _decades(optimizer.time)
    last = optimizer.steps
    watched = [k for k in range(last + 1) if last <= paths.EXACT or is_watched(k, last)]
    return np.array(watched) * float(optimizer.step)


def _decades(time: float) -> Array:
    """0, twenty times in each of the last three decades, and the end."""
    last = math.ceil(20 * math.log10(time) - 0.01)
    return np.array([0, *10 ** (np.arange(last - 60, last) / 20), time])
