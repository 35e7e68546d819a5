"""The cells of a study: one grid for each kind."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from attnphase.catalog.axes import AXES
from attnphase.catalog.kinds import KINDS
from attnphase.cells import revisions
from attnphase.cells.paths import Grid
from attnphase.config.schema import Config


def kinds(config: Config, code: revisions.Code | None = None) -> list[str]:
    """Those that the config asks for, and that exist in `code` if it is an earlier one."""
    asked = [name for name, kind in KINDS.items() if kind.switch is None or config[kind.switch]]
    return [name for name in asked if code is None or name in code]


def values(config: Config, kind: str) -> dict[str, Sequence[Any]]:
    """The values of each of the kind's axes."""
    found: dict[str, Sequence[Any]] = {a: AXES[a].chosen(config) for a in KINDS[kind].axes}
    return found | {axis: narrow(found[axis]) for axis, narrow in KINDS[kind].narrow.items()}


def grid(config: Config, kind: str, code: revisions.Code | None = None) -> Grid:
    """Their spellings, under today's code unless another is given."""
    code = code or revisions.current()
    found = values(config, kind)
    if "method" in found:
        found["method"] = [replace(m, revision=code[m.name]) for m in found["method"]]
    spelt = {axis: [AXES[axis].spell(x) for x in chosen] for axis, chosen in found.items()}
    return {"code": [code[kind]], **spelt}


def count(config: Config, kind: str) -> int:
    """The number of cells, without listing them."""
    return math.prod(map(len, values(config, kind).values()))
