"""Values as people type them, brought to one form. Each error says how to mend the value."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from typing import Any

MAX_CELLS = 1_000_000
MAX_TOKENS = 6
_RANGE = re.compile(r"(linspace|geomspace|logspace)\s*\((.*)\)", re.IGNORECASE)
_RANGE_HELP = "linspace(first, last, count) or geomspace(first, last, count)"


def number(value: Any) -> float:
    """A finite number, or a fraction such as 7/15, to twelve digits."""
    text = str(value).strip()
    if re.fullmatch(r"[-+]?\d*,\d+", text):
        raise ValueError(f"use a decimal point, {text.replace(',', '.')}, or brackets for a list")
    if ":" in text:
        raise ValueError(f"write a range as {_RANGE_HELP}")
    try:
        top, _, bottom = text.partition("/")
        result = float(top) / float(bottom or 1)
    except (ValueError, ZeroDivisionError):
        raise ValueError(f"{text!r} is not a number; write one such as 0.5 or 1e-2") from None
    if not math.isfinite(result):
        raise ValueError("give a finite number")
    return float(f"{result:.12g}") + 0.0


def within(low: float, high: float) -> Callable[[Any], float]:
    def parse(value: Any) -> float:
        if not low <= (result := number(value)) <= high:
            raise ValueError(f"{result:g} is out of range; choose a value in [{low:g}, {high:g}]")
        return result

    return parse


def whole(low: int, high: int) -> Callable[[Any], int]:
    def parse(value: Any) -> int:
        result = number(value)
        if not (result.is_integer() and low <= result <= high):
            raise ValueError(f"{result:g} is not a whole number from {low} to {high:,}; choose one")
        return int(result)

    return parse


def name(*choices: str, aliases: Mapping[str, str] | None = None) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        text = str(value).strip().lower()
        text = (aliases or {}).get(text, text)
        if text not in choices:
            raise ValueError(f"{suggestion(text, choices)}choose from {', '.join(choices)}")
        return text

    return parse


def suggestion(text: str, choices: Iterable[str]) -> str:
    nearest = get_close_matches(text, list(choices), n=1, cutoff=0.5)
    return f"did you mean {nearest[0]}? Otherwise " if nearest else ""


def switch(value: Any) -> bool:
    words = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
    if (text := str(value).strip().lower()) not in words:
        raise ValueError("write true or false")
    return words[text]


def axis(parse: Callable[[Any], Any], rounded: bool = False) -> Callable[[Any], tuple[Any, ...]]:
    """One value, a range, or a list of either: sorted, without repeats."""

    def parse_all(value: Any) -> tuple[Any, ...]:
        found: set[Any] = set()
        for item in _items(value):
            if match := _RANGE.fullmatch(str(item).strip()):
                values = _range(match[1].lower(), match[2])
                found.update(parse(round(x) if rounded else x) for x in values)
            else:
                found.add(parse(item))
        if not found:
            raise ValueError("give at least one value, or leave the key out")
        return tuple(sorted(found))

    return parse_all


def seeds(value: Any) -> tuple[int, ...]:
    if isinstance(value, list | tuple) or _RANGE.fullmatch(str(value).strip()):
        return axis(whole(0, 2**32 - 1))(value)
    return tuple(range(whole(1, MAX_CELLS)(value)))


def matrices(value: Any) -> tuple[tuple[tuple[float, ...], ...], ...]:
    """One row-stochastic matrix, or a list of them."""
    several = _is_table(value) and all(_is_table(item) for item in value)
    return tuple(
        sorted({_matrix(A) for A in (value if several else [value])}, key=lambda A: (len(A), A))
    )


def folder(value: Any) -> str:
    text = str(value)
    plain = isinstance(value, str | int | float) and re.fullmatch(
        r"[A-Za-z0-9][\w.-]{0,99}", text, re.A
    )
    if not plain or text.lower() in ("cells", "logs", "readme.md"):
        raise ValueError(
            "give a plain folder name such as my-study: up to 100 letters, digits and . _ -, "
            "and not cells or logs"
        )
    return text


def _is_table(value: Any) -> bool:
    rows = value if isinstance(value, list | tuple) else []
    return bool(rows) and all(isinstance(row, list | tuple) for row in rows)


def _matrix(value: Any) -> tuple[tuple[float, ...], ...]:
    if not _is_table(value):
        raise ValueError("write a matrix by rows, such as [[0.6, 0.4], [0.4, 0.6]]")
    if not 2 <= len(value) <= MAX_TOKENS:
        raise ValueError(f"it has {len(value)} rows; give 2 to {MAX_TOKENS}, one for each token")
    for k, row in enumerate(value, 1):
        if len(row) != len(value):
            raise ValueError(f"row {k} has {len(row)} entries; make it square, with {len(value)}")
    A = tuple(tuple(number(x) for x in row) for row in value)
    for k, row in enumerate(A, 1):
        if min(row) < 0 or abs(sum(row) - 1) > 1e-6:
            raise ValueError(
                f"row {k} sums to {sum(row):.8g} and its least entry is {min(row):g}; make each "
                "row sum to 1, with no negative entry (fractions such as 7/15 are understood)"
            )
    return A


def _items(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        raise ValueError(f"give a value, a list, {_RANGE_HELP}")
    if not isinstance(value, list | tuple):
        return [] if value is None or value == "" else [value]
    items: list[Any] = []
    for item in value:
        # Inside [ ], YAML splits a range at its commas.
        if items and isinstance(items[-1], str) and items[-1].count("(") > items[-1].count(")"):
            items[-1] += f",{item}"
        else:
            items.append(item)
    return items


def _range(kind: str, arguments: str) -> list[float]:
    """As NumPy's functions of the same names: both ends included."""
    if len(parts := arguments.split(",")) != 3:
        raise ValueError(f"write a range as {_RANGE_HELP}")
    first, last, count = number(parts[0]), number(parts[1]), whole(1, MAX_CELLS)(parts[2])
    if kind == "geomspace":
        if min(first, last) <= 0:
            raise ValueError("give geomspace two positive ends")
        first, last = math.log10(first), math.log10(last)
    steps = max(count - 1, 1)
    values = [(first * (steps - k) + last * k) / steps for k in range(count)]
    if kind != "linspace" and max(values) > 300:
        raise ValueError("logspace takes exponents; give the ends themselves to geomspace")
    return values if kind == "linspace" else [10**x for x in values]
