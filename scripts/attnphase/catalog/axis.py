"""What an axis is: its values in a study, and how they read in paths, tables and figures."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from attnphase.catalog import values as v
from attnphase.catalog.keys import Key, Section
from attnphase.catalog.optimizers import OPTIMIZERS, Method, keys_of, methods
from attnphase.inputs.reading import Reading
from attnphase.theory.branches import default_branches


class Part(Enum):
    """What an axis affects. Each kind of cell names the parts that it depends on."""

    TEACHER = auto()  # the law of the sentences and of their labels
    STUDENT = auto()
    SAMPLE = auto()  # the training set that is drawn at finite d
    OPTIMIZER = auto()
    NAMED = auto()  # only the kinds that name the axis


@dataclass(frozen=True)
class Axis:
    """An axis of numbers, words or switches, set by one key.

    `symbol` and `tex` stand for it in text. A `headline` axis is in the title of every figure;
    the others only where they vary or are off their default.
    """

    name: str
    affects: Part
    parser: v.Parser
    default: Any
    example: Any
    help: str
    symbol: str = ""
    tex: str = ""
    headline: bool = False
    key: str = ""  # if it is not the name
    aliases: tuple[str, ...] = ()
    section: Section = Section.TASK

    def config_keys(self) -> list[Key]:
        name = self.key or self.name
        aliases = (*self.aliases, self.symbol.lower()) if self.symbol else self.aliases
        return [
            Key(name, self.parser, self.default, self.help, self.section, self.example, aliases)
        ]

    def chosen(self, config: Mapping[str, Any]) -> tuple[Any, ...]:
        value = config[self.key or self.name]
        return value if isinstance(value, tuple) else (value,)

    def usual(self) -> str | None:
        """The spelling of its default, if that is one value."""
        (key,) = self.config_keys()
        values = self.chosen({key.name: key.parser.parse(key.default)})
        return self.spell(values[0]) if len(values) == 1 else None

    @property
    def regex(self) -> str:
        return r"[0-9.e+-]+" if self.parser.type in (int, float) else r"[a-z0-9_.+-]+"

    def spell(self, value: Any) -> str:
        """Its one spelling in paths: 1.0 is `1`."""
        return f"{value + 0.0:.12g}" if isinstance(value, float) else str(value).lower()

    def read(self, text: str) -> Any:
        return text == "true" if self.parser.type is bool else self.parser.type(text)

    def stored(self, text: str) -> Any:
        """As JSON, in a cell."""
        return self.read(text)

    def column_names(self) -> list[str]:
        return [self.name]

    def columns(self, text: str) -> dict[str, Any]:
        return {self.name: self.read(text)}

    def label(self, text: str, others: Sequence[str]) -> str:
        """In the file name of a figure."""
        return text

    def title(self, text: str) -> str:
        value = self.read(text)
        shown = f"{value:g}" if self.parser.type in (int, float) else text
        return f"{self.symbol or self.name} = {shown}"


class MatrixAxis(Axis):
    """A matrix is `0.6_0.4+0.4_0.6` in a path. Its size is the column `tokens`."""

    @property
    def regex(self) -> str:
        return r"[0-9_.+/e-]+"

    def spell(self, value: v.Matrix) -> str:
        rows = ["_".join(f"{x + 0.0:.12g}" for x in row) for row in value]
        # A folder's name has at most 255 bytes.
        return ("+" if sum(map(len, rows)) < 200 else "/").join(rows)

    def read(self, text: str) -> v.Matrix:
        return tuple(tuple(map(float, row.split("_"))) for row in re.split("[+/]", text))

    def stored(self, text: str) -> list[list[float]]:
        return [list(row) for row in self.read(text)]

    def column_names(self) -> list[str]:
        return ["tokens", self.name]

    def columns(self, text: str) -> dict[str, Any]:
        return {"tokens": len(self.read(text)), self.name: json.dumps(self.read(text))}

    def label(self, text: str, others: Sequence[str]) -> str:
        return f"{self.symbol}{1 + others.index(text)}"

    def title(self, text: str) -> str:
        shown = json.dumps(self.read(text))
        return f"{self.symbol} = {shown}" if len(shown) < 40 else f"L = {len(self.read(text))}"


@dataclass(frozen=True)
class FileAxis(Axis):
    """A user's file. Tables and figures show it as it was typed, and paths by its content."""

    reader: Callable[[str], Reading] = field(kw_only=True)

    def spell(self, value: str) -> str:
        return value

    def label(self, text: str, others: Sequence[str]) -> str:
        tails = [re.sub(r"[^\w.-]", "_", re.split("[:/]", x)[-1], flags=re.A)[:40] for x in others]
        k = others.index(text)
        return tails[k] if tails.count(tails[k]) == 1 else f"{tails[k]}-{k + 1}"


class MethodAxis(Axis):
    """The optimizers with their settings. A setting sweeps its own optimizer alone."""

    def config_keys(self) -> list[Key]:
        own = Key(self.key, self.parser, self.default, self.help, self.section, self.example)
        return [own, *(key for name in OPTIMIZERS for key in keys_of(name))]

    def chosen(self, config: Mapping[str, Any]) -> tuple[Method, ...]:
        return tuple(methods(config))

    def usual(self) -> str:
        return str(Method(self.default, OPTIMIZERS[self.default]()))

    def read(self, text: str) -> Method:
        return Method.read(text)

    def stored(self, text: str) -> str:
        return text

    def column_names(self) -> list[str]:
        return [*(key.name for key in self.config_keys()), self.name]

    def columns(self, text: str) -> dict[str, Any]:
        """`time` is always a column; other settings only where their optimizer is used."""
        method = self.read(text)
        return {self.key: method.name, "time": None, **method.settings, self.name: method.label}

    def label(self, text: str, others: Sequence[str]) -> str:
        return self.read(text).label

    def title(self, text: str) -> str:
        return self.read(text).label.replace("_", " ")


class BranchAxis(Axis):
    """The theory's branches. They follow from the task, and have no key."""

    def config_keys(self) -> list[Key]:
        return []

    def chosen(self, config: Mapping[str, Any]) -> tuple[str, ...]:
        return default_branches(max(config["student_rank"]), max(config["heads"]))

    def usual(self) -> None:
        return None
