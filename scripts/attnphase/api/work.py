"""What every computation in the caller's process is wrapped in."""

from collections.abc import Iterator
from contextlib import contextmanager

from attnphase.pinned import pinned
from attnphase.progress import telling


@contextmanager
def working(kind: str) -> Iterator[None]:
    """A job's settings of NumPy and torch, and word of its progress."""
    with pinned(), telling(kind):
        yield
