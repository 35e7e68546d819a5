"""What every computation in the caller's process is wrapped in."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from attnphase.catalog.kinds import KINDS
from attnphase.pinned import pinned
from attnphase.waiting import telling


@contextmanager
def working(kind: str, cell: Mapping[str, Any], count: int = 1) -> Iterator[None]:
    """A job's settings of NumPy and torch, and word of its progress, for `count` such cells."""
    estimate = count * KINDS[kind].estimate({axis: [value] for axis, value in cell.items()})
    with pinned(), telling(kind, estimate):
        yield
