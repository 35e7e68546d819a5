"""The cells of a study: one grid for each kind."""

import math
from typing import Any

from attnphase.cells.fingerprint import AMP, fingerprint
from attnphase.cells.paths import AXES, Grid, encode, encode_method
from attnphase.config.schema import Config
from attnphase.model.task import Task
from attnphase.theory.branches import default_branches


def kinds(config: Config) -> list[str]:
    extra = ["boundary", "limit"] * config.boundaries + ["picture"] * config.pictures
    return ["theory", "training", "baseline", "threshold", *extra]


def methods(config: Config) -> list[str]:
    """Each optimizer with the settings that it reads; only `flow` is repeated for each time."""
    found = []
    for optimizer in config.optimizer:
        variants: dict[str, list[tuple[Any, ...]]] = {
            "flow": [(time,) for time in config.time],
            "gd": [(config.gd_step, config.gd_steps)],
            "adam": [(config.adam_step, config.adam_steps)],
        }
        for settings in (
            [(fingerprint(AMP),)] if optimizer == "amp" else variants.get(optimizer, [()])
        ):
            found.append(encode_method(optimizer, *settings, trajectory=config.trajectory))
    return found


def values(config: Config, kind: str, axis: str) -> tuple[Any, ...]:
    match axis:
        case "code":
            return (fingerprint(f"jobs.{kind}"),)
        case "method":
            return tuple(methods(config))
        case "branch":
            return default_branches(Task(student_rank=max(config.student_rank)))
        case "seed":
            return config.seeds[:1] if kind == "picture" else config.seeds
        case "alpha_max":
            return (config.alpha_max,)
    return tuple(getattr(config, axis))


def grid(config: Config, kind: str) -> Grid:
    return {axis: [encode(x) for x in values(config, kind, axis)] for axis in AXES[kind]}


def count(config: Config, kind: str) -> int:
    """The number of cells, without listing them."""
    return math.prod(len(values(config, kind, axis)) for axis in AXES[kind])
