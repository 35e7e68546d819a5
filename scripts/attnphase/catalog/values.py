"""Values as people type them, brought to one form. Each error says how to mend the value."""

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from attnphase.inputs import functions, hub, vocabularies

MAX_CELLS = 1_000_000
MAX_TOKENS = 6
_CALL = re.compile(r"(?:np\.|numpy\.|torch\.)?([a-z_]+)\s*\((.*)\)")
_RANGE_HELP = "linspace(first, last, count) or geomspace(first, last, count)"
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")
_NOTHING = ("none", "null", "~", "")

Matrix = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Parser:
    """`accepts` says for the reference page what `parse` takes; `type` is that of one value."""

    parse: Callable[[Any], Any]
    accepts: str
    type: type = str


def number(value: Any) -> float:
    """A finite number, or a fraction such as 7/15, to twelve digits."""
    text = str(value).strip()
    if _THOUSANDS.fullmatch(text):
        raise ValueError(
            f"write {text.replace(',', '')} without commas, use a decimal point, "
            f"or write a list as [{text.replace(',', ', ')}]"
        )
    if re.fullmatch(r"[-+]?\d*,\d+", text):
        raise ValueError(f"use a decimal point, {text.replace(',', '.')}, or brackets for a list")
    if ":" in text or ".." in text or "(" in text:
        raise ValueError(f"write a range as {_RANGE_HELP}")
    try:
        top, _, bottom = text.partition("/")
        result = float(top) / float(bottom or 1)
    except (ValueError, ZeroDivisionError):
        raise ValueError(
            f"{text!r} is not a number; write one such as 0.5 or 1e-2, or a list such as [0.5, 1]"
        ) from None
    if not math.isfinite(result):
        raise ValueError("give a finite number")
    return float(f"{result:.12g}") + 0.0


def within(low: float, high: float) -> Parser:
    def parse(value: Any) -> float:
        if not low <= (result := number(value)) <= high:
            raise ValueError(f"{result:g} is out of range; choose a value in [{low:g}, {high:g}]")
        return result

    return Parser(parse, f"{low:g} to {high:g}", float)


def whole(low: int, high: int) -> Parser:
    def parse(value: Any) -> int:
        text = str(value).strip()
        # 1,000 is no list, since nobody writes zero as 000. 100,200 may be one.
        if _THOUSANDS.fullmatch(text) and ",0" in text:
            text = text.replace(",", "")
        elif _THOUSANDS.fullmatch(text):
            raise ValueError(f"write {text.replace(',', '')} or [{text.replace(',', ', ')}]")
        result = number(text)
        if not (result.is_integer() and low <= result <= high):
            raise ValueError(f"{result:g} is not a whole number from {low} to {high:,}; choose one")
        return int(result)

    return Parser(parse, f"whole, {low} to {high:,}", int)


def name(*choices: str, aliases: Mapping[str, str] | None = None) -> Parser:
    def parse(value: Any) -> str:
        text = str(value).strip().lower()
        text = (aliases or {}).get(text, text)
        if text not in choices:
            raise ValueError(f"{suggestion(text, choices)}choose from {', '.join(choices)}")
        return text

    return Parser(parse, ", ".join(choices))


def suggestion(text: str, choices: Iterable[str]) -> str:
    from difflib import get_close_matches  # every job imports this module, and none comes here

    nearest = get_close_matches(text, list(choices), n=1, cutoff=0.5)
    return f"did you mean {nearest[0]}? Otherwise " if nearest else ""


def optional(one: Parser) -> Parser:
    def parse(value: Any) -> Any:
        return None if str(value).lower() in _NOTHING else one.parse(value)

    return Parser(parse, f"{one.accepts}, or null", one.type)


def several(one: Parser, rounded: bool = False, empty: bool = False) -> Parser:
    """One value, a range, or a list of either: a sorted tuple without repeats."""

    def parse(value: Any) -> tuple[Any, ...]:
        found: set[Any] = set()
        for item in _items(value, one.type):
            if call := _CALL.fullmatch(str(item).strip().lower()):
                found.update(one.parse(round(x) if rounded else x) for x in _range(*call.groups()))
            else:
                found.add(one.parse(item))
        if not (found or empty):
            raise ValueError("give at least one value, or leave the key out")
        return tuple(sorted(found))

    return Parser(parse, one.accepts, one.type)


def texts(one: Callable[[str], str], accepts: str) -> Parser:
    """One text or a list. A path may hold spaces and commas, so none is split."""

    def parse(value: Any) -> tuple[str, ...]:
        items = value if isinstance(value, list | tuple) else [value]
        if not items:
            raise ValueError("give at least one value, or leave the key out")
        return tuple(sorted({one(str(item).strip()) for item in items}))

    return Parser(parse, accepts)


def _function(text: str) -> str:
    if text.lower() == functions.BUILT_IN:
        return functions.BUILT_IN
    file, _, function = text.rpartition(":")
    if not (file.endswith(".py") and function.isidentifier()):
        raise ValueError("write softmax, or file.py:function, such as studies/attention.py:linear")
    return text


def _vocabulary(text: str) -> str:
    if text.lower() in _NOTHING:
        return vocabularies.BUILT_IN
    if not vocabularies.is_model(text):
        return text
    if (form := Path(text).suffix) and os.path.isfile(os.path.expanduser(text)):  # noqa: PTH111, PTH113
        raise ValueError(
            f"it is a {form} file, and a table is read from .npy; save it with np.save"
        )
    if not hub.NAME.fullmatch(text):
        raise ValueError(
            "give a .npy file, or a Hugging Face model such as distilbert/distilgpt2, "
            "which may be followed by @revision and :tensor"
        )
    return text


def style(*choices: str) -> Parser:
    def parse(value: Any) -> str:
        text = str(value).strip()
        try:
            return text if text.lower().endswith(".mplstyle") else name(*choices).parse(text)
        except ValueError as error:
            raise ValueError(f"{error}, or give a .mplstyle file") from None

    return Parser(parse, f"{', '.join(choices)}, or a .mplstyle file")


def _switch(value: Any) -> bool:
    words = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
    if (text := str(value).strip().lower()) not in words:
        raise ValueError("write true or false")
    return words[text]


def _seeds(value: Any) -> tuple[int, ...]:
    if value == []:  # as a saved config has it
        return ()
    if isinstance(value, list | tuple) or "(" in str(value) or len(_items(value, int)) > 1:
        return tuple(several(whole(0, 2**32 - 1)).parse(value))
    return tuple(range(whole(0, MAX_CELLS).parse(value)))


def _matrices(value: Any) -> tuple[Matrix, ...]:
    is_list = _is_table(value) and all(_is_table(item) for item in value)
    found = {_matrix(A) for A in (value if is_list else [value])}
    return tuple(sorted(found, key=lambda A: (len(A), A)))


def _folder(value: Any) -> str:
    text = str(value)
    plain = re.fullmatch(r"[A-Za-z0-9][\w.-]{0,99}", text, re.A)
    if value is None or not plain or text.lower() in ("cells", "logs", "readme.md"):
        raise ValueError(
            "give a plain folder name such as my-study: up to 100 letters, digits and . _ -, "
            "and not cells or logs"
        )
    return text


SWITCH = Parser(_switch, "true, false", bool)
SEEDS = Parser(_seeds, f"a count up to {MAX_CELLS:,}, or a list of whole numbers below 2³²", int)
MATRICES = Parser(_matrices, f"square, of size 2 to {MAX_TOKENS}, with rows that sum to 1", tuple)
FUNCTIONS = texts(_function, "softmax, or file.py:function")
VOCABULARIES = texts(_vocabulary, "none, a .npy file, or a Hugging Face model[@revision][:tensor]")
FOLDER = Parser(_folder, "up to 100 letters, digits and . _ -")


def _is_table(value: Any) -> bool:
    rows = value if isinstance(value, list | tuple) else []
    return bool(rows) and all(isinstance(row, list | tuple) for row in rows)


def _matrix(value: Any) -> Matrix:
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


def _items(value: Any, kind: type) -> list[Any]:
    if isinstance(value, Mapping):
        raise ValueError(f"give a value, a list, {_RANGE_HELP}")
    if value is None or value == "":
        return []
    if isinstance(value, str):
        value = _split(value.strip(), kind)
    items: list[Any] = []
    for item in value if isinstance(value, list | tuple) else [value]:
        # A range has been split at its commas, by YAML inside [ ] or by `_split`.
        if items and isinstance(items[-1], str) and items[-1].count("(") > items[-1].count(")"):
            items[-1] += f",{item}"
        else:
            items.append(item)
    return items


def _split(text: str, kind: type) -> list[str]:
    """A list typed without its brackets. It stays whole where a comma may be part of a number."""
    if kind is str:
        return re.split(r"[,\s]+", text)
    parts = text.split(",")
    if "(" in text:
        return parts
    tight = re.findall(r"\d,(?=\d)", text)
    decimal_comma = kind is float and len(parts) == 2 and "." not in text and "e" not in text
    some_spaced = len(tight) < len(parts) - 1
    if tight and (decimal_comma or some_spaced or _THOUSANDS.fullmatch(text.partition(".")[0])):
        return [text]
    return parts


def _range(kind: str, arguments: str) -> list[float]:
    """As Python's and NumPy's functions of the same names."""
    parts = [part.strip().removeprefix("num=") for part in arguments.split(",")]
    if kind in ("range", "arange") and len(parts) <= 3:
        return _whole_range(parts)
    if kind not in ("linspace", "geomspace", "logspace") or len(parts) != 3:
        raise ValueError(f"write a list in brackets, or a range as {_RANGE_HELP}")
    first, last, count = number(parts[0]), number(parts[1]), whole(1, MAX_CELLS).parse(parts[2])
    if kind == "geomspace":
        if min(first, last) <= 0:
            raise ValueError("give geomspace two positive ends")
        first, last = math.log10(first), math.log10(last)
    steps = max(count - 1, 1)
    values = [(first * (steps - k) + last * k) / steps for k in range(count)]
    if kind != "linspace" and max(values) > 300:
        raise ValueError("logspace takes exponents; give the ends themselves to geomspace")
    return values if kind == "linspace" else [10**x for x in values]


def _whole_range(parts: list[str]) -> list[float]:
    numbers = [number(part) for part in parts]
    if not all(x.is_integer() for x in numbers):  # rounding would decide whether the end is in
        raise ValueError(f"write a range of fractions as {_RANGE_HELP}, which include both ends")
    values = range(*map(int, numbers))
    if values[MAX_CELLS:]:
        raise ValueError(f"give at most {MAX_CELLS:,} values")
    return list(values)
