"""One reading of a user's file: what stands for it in a cell's path, and what it holds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from attnphase.study.inputs.code import Code


@dataclass(frozen=True)
class Identity:
    place: str  # as a job can find it, from any folder
    spelling: str
    width: int = 0  # of a table
    files: Mapping[str, bytes] = field(default_factory=dict)  # of code, its own file first
    probes: str = ""  # their folder, if the spelling ends in a version


class Reading(NamedTuple):
    """`value` builds the object from the very bytes that were spelt. For code, it runs them."""

    identity: Identity
    value: Callable[[], Any]
    code: Code | None = None
