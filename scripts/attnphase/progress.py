"""What this process is doing and how far it has got, and telling that to someone who waits."""

import re
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")
PATIENCE = 4.0  # seconds between two lines
LEAST_SHARE = 0.02  # of the work, from which the time so far predicts the rest
LINE = re.compile(r"\w+: (?P<activity>.*?)(; \d+% done, about .* left)?")


@dataclass(eq=False)
class Loop:
    length: int
    done: float = 0.0


activity = ""
loops: list[Loop] = []  # each runs within one turn of the one before


def doing(text: str) -> None:
    global activity
    activity = text


def over(items: Sequence[Item]) -> Iterator[Item]:
    """The items, each of which counts as an equal share of the work."""
    loops.append(loop := Loop(len(items)))
    try:
        for item in items:
            yield item
            loop.done = int(loop.done) + 1
    finally:
        loops.remove(loop)


def reached(share: float) -> None:
    """This share of the innermost loop's present item is done."""
    for loop in loops[-1:]:
        loop.done = int(loop.done) + min(share, 0.999)


def share_done() -> float:
    share = 0.0
    for loop in loops[::-1]:
        share = (loop.done + share) / loop.length
    return share


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{max(seconds, 1):.0f} s"


def repeat(say: Callable[[float], None]) -> Callable[[], None]:
    """Call `say` with the seconds so far, every few seconds, until the result is called.

    A file gets a line less often as the hours go by.
    """
    stopped, began = threading.Event(), time.monotonic()

    def pause() -> float:
        return max(PATIENCE, 0 if sys.stderr.isatty() else (time.monotonic() - began) / 120)

    def loop() -> None:
        while not stopped.wait(pause()):
            say(time.monotonic() - began)

    (thread := threading.Thread(target=loop, daemon=True)).start()

    def stop() -> None:
        stopped.set()
        thread.join()

    return stop


@contextmanager
def telling(what: str) -> Iterator[None]:
    """While this process works, a `LINE` on standard error. Quick work prints nothing."""

    def say(elapsed: float) -> None:
        line = f"{what}: {activity}"
        if (share := share_done()) >= LEAST_SHARE:
            line += f"; {share:.0%} done, about {duration(elapsed * (1 - share) / share)} left"
        print(line, file=sys.stderr, flush=True)

    doing("starting")
    stop = repeat(say)
    try:
        for _ in over([what]):
            yield
    finally:
        stop()
