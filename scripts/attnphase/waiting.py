"""Telling someone who waits what is being done, and about how long is left."""

import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from attnphase import progress

PATIENCE = 4.0  # seconds between two lines
TRUSTED = 0.02  # the share done from which the pace so far says more than an estimate
LINE = re.compile(r"^.*: (?P<activity>.*); (?P<percent>\d+)% done, .* left$")


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{max(seconds, 1):.0f} s"


def left(elapsed: float, estimate: float, share: float = 0.0) -> float:
    """Seconds. Work that outlasts its estimate is given a third as long again."""
    if share >= TRUSTED:
        return elapsed * (1 - share) / share
    return max(estimate - elapsed, elapsed / 3)


def repeat(say: Callable[[float], None]) -> Callable[[], None]:
    """Call `say` with the seconds so far, every few seconds, until the result is called.

    A file gets a line less often as the hours go by.
    """
    stopped, began = threading.Event(), time.monotonic()

    def pause() -> float:
        spaced = 0 if sys.stderr.isatty() else (time.monotonic() - began) / 120
        return max(PATIENCE, spaced)

    def loop() -> None:
        while not stopped.wait(pause()):
            say(time.monotonic() - began)

    (thread := threading.Thread(target=loop, daemon=True)).start()

    def stop() -> None:
        stopped.set()
        thread.join()

    return stop


@contextmanager
def telling(what: str, estimate: float) -> Iterator[None]:
    """While this process works, a `LINE` on standard error. Quick work prints nothing."""

    def say(elapsed: float) -> None:
        share = progress.share_done()
        remaining = left(elapsed, estimate, share)
        percent = int(100 * elapsed / (elapsed + remaining))
        line = f"{what}: {progress.activity()}; {percent}% done, about {duration(remaining)} left"
        print(line, file=sys.stderr, flush=True)

    progress.doing("starting")
    stop = repeat(say)
    try:
        for _ in progress.over([what]):
            yield
    finally:
        stop()
