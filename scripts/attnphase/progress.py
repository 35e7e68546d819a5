"""How far this process has got. The mathematics says so here, and `waiting` shows it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")


@dataclass(eq=False)
class Loop:
    length: int
    done: float = 0.0


_activity = ""
loops: list[Loop] = []  # each runs within one turn of the one before


def doing(text: str) -> None:
    global _activity
    _activity = text


def activity() -> str:
    return _activity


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
