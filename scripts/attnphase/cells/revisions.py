"""Which code computed a cell.

A kind of cell and an optimizer each have a revision, which stands in the paths of their cells. It
is the fingerprint of their source, unless revisions.json records that this very source gives the
numbers of an earlier revision. `make revisions KEEP=name` checks that, and records it.
"""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from attnphase.catalog.kinds import KINDS
from attnphase.catalog.optimizers import OPTIMIZERS
from attnphase.cells.fingerprint import fingerprint

RECORD = Path(__file__).with_suffix(".json")
MODULES = {name: kind.compute.partition(":")[0] for name, kind in KINDS.items()} | {
    name: optimizer.__module__ for name, optimizer in OPTIMIZERS.items()
}
# A config saved by format 1 records the kinds alone. These were its optimizers.
FORMAT_1 = {"flow": "", "gd": "", "adam": "", "lbfgs": "", "amp": "271fe4450322"}

Code = Mapping[str, str]  # a kind or an optimizer → its revision


@cache
def source(name: str) -> str:
    return fingerprint(MODULES[name])


@cache
def revision(name: str) -> str:
    entry = json.loads(RECORD.read_bytes()).get(name)
    return entry["revision"] if entry and entry["source"] == source(name) else source(name)


def current() -> dict[str, str]:
    return {name: revision(name) for name in MODULES}
