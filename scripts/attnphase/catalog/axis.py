"""What an axis is: its values in a study, and how they read in paths, tables and figures."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import product
from typing import Any
from urllib.parse import quote, unquote

from attnphase.catalog import values as v
from attnphase.catalog.keys import Key, Section
from attnphase.catalog.optimizers import OPTIMIZERS, Method, keys_of, methods
from attnphase.family import mixing
from attnphase.family.branches import default_branches
from attnphase.inputs import models
from attnphase.inputs.reading import Reading
from attnphase.theory.row import ALL

_COUNTS = {"1": "one", "2": "two", "3": "three", "4": "four"}
STUDENTS, TEACHERS = " in the student", " in the teacher"


def as_one(phrases: Sequence[str]) -> list[str]:
    """What holds in the student and in the teacher is said once."""
    shared = {x.removesuffix(STUDENTS) for x in phrases if x.endswith(STUDENTS)}
    shared &= {x.removesuffix(TEACHERS) for x in phrases if x.endswith(TEACHERS)}
    bare = [x.removesuffix(STUDENTS).removesuffix(TEACHERS) for x in phrases]
    return list(dict.fromkeys(b if b in shared else x for b, x in zip(bare, phrases, strict=True)))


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
    the others only where they vary or are off their default. `words` says a value to people: it
    may hold {value}, {count} spelt out, its plural {s}, and a file's {name}. A switch has two.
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
    words: str | tuple[str, str] = ""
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
        return self.said(self.columns(text)[self.name])

    def shown(self, value: Any) -> str:
        """A value of its column as a label. A user's text stays whole."""
        if isinstance(value, str):
            return value
        return str(value).lower() if str(value) in ("True", "False") else f"{value:g}"

    def said(self, value: Any, whole: bool = False) -> str:
        """A value of its column in words. A file goes by its last part, unless `whole`."""
        if isinstance(self.words, tuple):
            return self.words[bool(value)]
        shown = self.shown(value)
        return (self.words or f"{self.symbol or self.name} = {{value}}").format(
            value=shown,
            count=_COUNTS.get(shown, shown),
            s="" if shown == "1" else "s",
            name=shown if whole else re.split("[:/]", shown)[-1],
        )


@dataclass(frozen=True)
class FileAxis(Axis):
    """A user's file. Tables and figures show it as it was typed, and paths by its content."""

    reader: Callable[[str], Reading] = field(kw_only=True)

    def is_file(self, value: Any) -> bool:
        return bool(value != self.default)

    def spell(self, value: str) -> str:
        return value

    def label(self, text: str, others: Sequence[str]) -> str:
        tails = [re.sub(r"[^\w.-]", "_", re.split("[:/]", x)[-1], flags=re.A)[:40] for x in others]
        k = others.index(text)
        return tails[k] if tails.count(tails[k]) == 1 else f"{tails[k]}-{k + 1}"


class MixingAxis(FileAxis):
    """In a path a matrix is `0.6_0.4+0.4_0.6`, and a form `band_2`. It gives `tokens` a value."""

    @property
    def regex(self) -> str:
        return r"[a-z0-9_.+/-]+"

    def is_file(self, value: Any) -> bool:
        return isinstance(value, str) and not mixing.FORM.fullmatch(value)

    def spell(self, value: v.Matrix | str) -> str:
        if isinstance(value, str):
            return value if self.is_file(value) else value.replace("(", "_").removesuffix(")")
        return _joined(["_".join(f"{x + 0.0:.12g}" for x in row) for row in value])

    def read(self, text: str) -> v.Matrix | str:
        if re.fullmatch(r"\d[0-9_.+/e-]+", text):
            return tuple(tuple(map(float, row.split("_"))) for row in re.split("[+/]", text))
        form = re.sub(r"_(\d[\d.]*(e-\d+)?)$", r"(\1)", text)
        return text if self.is_file(form) else form

    def stored(self, text: str) -> list[list[float]] | str:
        return A if isinstance(A := self.read(text), str) else [list(row) for row in A]

    def column_names(self) -> list[str]:
        return ["tokens", self.name]

    def columns(self, text: str) -> dict[str, Any]:
        if isinstance(A := self.read(text), str):
            return {self.name: A}
        return {"tokens": len(A), self.name: json.dumps(A)}

    def label(self, text: str, others: Sequence[str]) -> str:
        if isinstance(self.read(text), str):
            return super().label(text, others)
        return f"{self.symbol}{1 + others.index(text)}"

    def said(self, value: Any, whole: bool = False) -> str:
        if value.startswith("[[") and len(value) >= 40 and not whole:
            return f"L = {len(json.loads(value))}"
        return super().said(value, whole)

    def shown(self, value: Any) -> str:
        """A matrix keeps three decimals."""
        return re.sub(r"(\.\d{3})\d+", r"\1", value)


class TokensAxis(Axis):
    """None is the size of a matrix in `mixing`, which fills the column after this; or else two."""

    @property
    def regex(self) -> str:
        return "[a-z0-9]+"

    def spell(self, value: int | None) -> str:
        return v.AUTO if value is None else str(value)

    def read(self, text: str) -> int | None:
        return None if text == v.AUTO else int(text)

    def columns(self, text: str) -> dict[str, Any]:
        return {self.name: self.read(text) or 2}


Point = tuple[tuple[str, Any], ...]


class ParametersAxis(Axis):
    """Every combination of the parameters: `flip~0.1+sigma~1` in a path.

    Each has a column of its own in tables, and a `FieldAxis` in figures.
    """

    @property
    def regex(self) -> str:
        return r"[A-Za-z0-9_.~@+/-]+"

    def chosen(self, config: Mapping[str, Any]) -> tuple[Point, ...]:
        lists = config[self.name]
        return tuple(tuple(zip(lists, x, strict=True)) for x in product(*lists.values()))

    def spell(self, value: Point) -> str:
        pairs = [(name, FieldAxis.named(name).spell(x)) for name, x in value]
        # SLURM would read a % in the name of a log.
        return (
            _joined(["~".join(quote(x).replace("%", "@") for x in pair) for pair in pairs]) or "-"
        )

    def read(self, text: str) -> Point:
        parts = [unquote(x.replace("@", "%")).partition("~") for x in re.split("[+/]", text)]
        return tuple((name, v.scalar(value)) for name, _, value in parts if value)

    def stored(self, text: str) -> dict[str, Any]:
        return dict(self.read(text))

    def columns(self, text: str) -> dict[str, Any]:
        own = self.stored(text)
        return own | {self.name: json.dumps(own, ensure_ascii=False)} if own else {}


class FieldAxis(Axis):
    """One of the parameters."""

    @classmethod
    def named(cls, name: str) -> "FieldAxis":
        return cls(name, Part.TEACHER, v.Parser(v.scalar, ""), None, None, "")

    def chosen(self, config: Mapping[str, Any]) -> tuple[Any, ...]:
        return tuple(config["parameters"][self.name])

    def usual(self) -> None:
        return None

    def spell(self, value: Any) -> str:
        return str(v.written(value)) if isinstance(value, str) else super().spell(value)

    def label(self, text: str, others: Sequence[str]) -> str:
        return text.strip('"')

    def read(self, text: str) -> Any:
        return v.scalar(text)

    def column_names(self) -> list[str]:
        return [self.name, "parameters"]


def _joined(parts: Sequence[str]) -> str:
    """A folder's name has at most 255 bytes."""
    return ("+" if sum(map(len, parts)) < 200 else "/").join(parts)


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

    def shown(self, value: Any) -> str:
        return str(value).replace("_", " ")


class BranchAxis(Axis):
    """The theory's branches. They follow from the model, and have no key."""

    def config_keys(self) -> list[Key]:
        return []

    def chosen(self, config: Mapping[str, Any]) -> tuple[str, ...]:
        if config["model"] != (models.BUILT_IN,):
            return (ALL,)  # they are found, and then named
        return default_branches(max(config["student_rank"]), max(config["heads"]))

    def usual(self) -> None:
        return None
