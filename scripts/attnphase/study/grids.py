"""The cells of a study: one grid for each kind."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from attnphase.catalog.axes import AXES, FILE_AXES
from attnphase.catalog.experiments import axes_of, experiment_of
from attnphase.catalog.kinds import KINDS
from attnphase.cells import paths, revisions
from attnphase.cells.paths import Grid
from attnphase.config.schema import Config
from attnphase.study import contents


def kinds(config: Config, code: revisions.Code | None = None) -> list[str]:
    """Those that the config asks for, and that exist in `code` if it is an earlier one."""
    asked = [name for name in experiment_of(config).kinds if KINDS[name].wanted(config)]
    asked = [name for name in asked if config["seeds"] or "seed" not in KINDS[name].axes]
    return [name for name in asked if code is None or name in code]


def values(config: Config, kind: str) -> dict[str, Sequence[Any]]:
    """The values of each of the kind's axes."""
    found: dict[str, Sequence[Any]] = {a: AXES[a].chosen(config) for a in axes_of(config, kind)}
    return found | {axis: narrow(found[axis]) for axis, narrow in KINDS[kind].narrow.items()}


def todays_code(config: Config) -> dict[str, str]:
    """The revisions of the package, and the contents of the user's files."""
    return revisions.current() | contents.current(config)


def grid(config: Config, kind: str, code: revisions.Code | None = None) -> Grid:
    """Their spellings, under today's code unless another is given."""
    code = code or todays_code(config)
    found = values(config, kind)
    if "method" in found:
        losses = "dynamics" in code
        found["method"] = [
            replace(m, revision=code[m.name], losses=losses) for m in found["method"]
        ]
    return {"code": [code[kind]], **_spelt(found, code)}


def members(config: Config, code: revisions.Code | None = None) -> list[Grid]:
    """The spellings of what sets each member apart."""
    return [_spelt(member, code or todays_code(config)) for member in config["members"]]


def cells(config: Config, kind: str, code: revisions.Code | None = None) -> list[str]:
    """Their paths."""
    return [path for path, _ in paths.expand(kind, grid(config, kind, code), members(config, code))]


def count(config: Config, kind: str) -> int:
    """The number of cells, without listing them."""
    parts = paths.parts(values(config, kind), config["members"])
    return sum(math.prod(map(len, part.values())) for part in parts)


def _spelt(found: Mapping[str, Sequence[Any]], code: revisions.Code) -> Grid:
    spelt = {axis: [AXES[axis].spell(x) for x in chosen] for axis, chosen in found.items()}
    for axis in FILE_AXES.values():
        for k, text in enumerate(found.get(axis.name, [])):
            if axis.is_file(text):
                spelt[axis.name][k] = code.get(contents.key(axis.name, text), contents.UNFETCHED)
    return spelt
