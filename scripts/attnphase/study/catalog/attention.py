"""The fields of the attention family. Each is a key of the config."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from attnphase.models.attention import mixing
from attnphase.models.attention.branches import default_branches
from attnphase.models.attention.heads import MAX_HEADS
from attnphase.models.attention.mixing import Matrix
from attnphase.models.attention.model import Family
from attnphase.models.attention.source import LAWS
from attnphase.study.catalog.attention_values import FUNCTIONS, MIXINGS, TOKENS, VOCABULARIES
from attnphase.study.catalog.axis import STUDENTS, TEACHERS, Axis, FileAxis, Part, in_folders
from attnphase.study.catalog.values import AUTO, SWITCH, Parser, name, several, whole, within
from attnphase.study.inputs import functions, vocabularies

MAX_RANK = 3
TEACHER, STUDENT = Part.TEACHER, Part.STUDENT


class MixingAxis(FileAxis):
    """In a path a matrix is `0.6_0.4+0.4_0.6`, and a form `band_2`. It gives `tokens` a value."""

    def is_file(self, value: Any) -> bool:
        return isinstance(value, str) and not mixing.FORM.fullmatch(value)

    def spell(self, value: Matrix | str) -> str:
        if isinstance(value, str):
            return value if self.is_file(value) else value.replace("(", "_").removesuffix(")")
        return in_folders(["_".join(f"{x + 0.0:.12g}" for x in row) for row in value])

    def read(self, text: str) -> Matrix | str:
        if re.fullmatch(r"\d[0-9_.+/e-]+", text):
            return tuple(tuple(map(float, row.split("_"))) for row in re.split("[+/]", text))
        form = re.sub(r"_(\d[\d.]*(e-\d+)?)$", r"(\1)", text)
        return text if self.is_file(form) else form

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

    def spell(self, value: int | None) -> str:
        return AUTO if value is None else str(value)

    def read(self, text: str) -> int | None:
        return None if text == AUTO else int(text)

    def columns(self, text: str) -> dict[str, Any]:
        return {self.name: self.read(text) or 2}


def field(name: str, affects: Part, values: Parser, help: str, **how: Any) -> Axis:
    return Axis(name, several(values), getattr(Family, name), help, affects, **how)


FIELDS = [
    Axis(
        "omega",
        several(within(0, 1)),
        [0.1, 0.2, 0.3, 0.4],
        "how positional the teacher is, from 0, purely semantic, to 1, purely positional",
        TEACHER,
        symbol="ω",
        headline=True,
    ),
    field(
        "sigma",
        TEACHER,
        within(0.01, 10),
        "the standard deviation of a token's entries; tested from 0.3 to 1",
        symbol="σ",
        headline=True,
    ),
    TokensAxis(
        "tokens",
        TOKENS,
        AUTO,
        "the tokens in a sentence; auto is the size of the matrix in mixing, or else 2",
        TEACHER,
        symbol="L",
        words="{count} tokens",
    ),
    MixingAxis(
        "mixing",
        MIXINGS,
        Family.mixing,
        "the teacher's positional attention; the default means diagonal(0.6) at any tokens",
        TEACHER,
        symbol="A",
        reader=functions.read_mixing,
    ),
    field(
        "score_noise",
        TEACHER,
        within(0, 100),
        "the variance of the Gaussian noise on each of the teacher's scores",
        symbol="Δ",
        words="label noise {value}",
    ),
    field(
        "student_rank",
        STUDENT,
        whole(1, MAX_RANK),
        "the columns of Q in each head; above 1 the theory adds the mixed branch",
        symbol="r",
        words="rank {count}",
    ),
    field(
        "teacher_rank",
        TEACHER,
        whole(1, MAX_RANK),
        "the columns of Q*",
        symbol="r*",
        words="teacher of rank {count}",
    ),
    field(
        "position_strength",
        STUDENT,
        within(0.1, 10),
        "the norm of each token's positional encoding",
        symbol="γ",
        words="position strength {value}",
    ),
    field(
        "teacher_sharpness",
        TEACHER,
        within(1e-4, 1e4),
        "the factor on the teacher's scores",
        symbol="β*",
        words="teacher sharpness {value}",
    ),
    field(
        "causal",
        TEACHER,
        SWITCH,
        "whether a token sees only itself and earlier ones, in teacher and student",
        words=("no mask", "causal mask"),
    ),
    field(
        "tied",
        STUDENT,
        SWITCH,
        "false gives each head its own query and key columns",
        words=("untied weights", "tied weights"),
    ),
    field(
        "heads",
        STUDENT,
        whole(1, MAX_HEADS),
        "the student's heads, whose attention matrices are averaged",
        words="{count} head{s}",
    ),
    field(
        "condition",
        TEACHER,
        within(1, 1e4),
        "the largest over the smallest eigenvalue of a token's covariance",
        words="condition number {value}",
    ),
    field(
        "token_correlation",
        TEACHER,
        within(-0.99, 0.99),
        "the correlation of neighbouring tokens, entry by entry",
        symbol="c",
        words="token correlation {value}",
    ),
    field(
        "token_law",
        Part.SAMPLE,
        name(*LAWS),
        "the law of a token's entries in training; the theory is the Gaussian one",
        words="{value} tokens",
    ),
    FileAxis(
        "vocabulary",
        VOCABULARIES,
        vocabularies.BUILT_IN,
        "draw tokens from the rows of an embedding table, whose width replaces dim",
        TEACHER,
        words="vocabulary: {name}",
        reader=vocabularies.read,
    ),
    FileAxis(
        "attention",
        FUNCTIONS,
        functions.BUILT_IN,
        "the student's map from scores to matrices; a file named here is run",
        STUDENT,
        words="{name} attention" + STUDENTS,
        reader=functions.read,
    ),
    FileAxis(
        "teacher_attention",
        FUNCTIONS,
        functions.BUILT_IN,
        "the same for the teacher",
        TEACHER,
        words="{name} attention" + TEACHERS,
        reader=functions.read,
    ),
]


def branches(config: Mapping[str, Any]) -> tuple[str, ...]:
    return default_branches(max(config["student_rank"]), max(config["heads"]))


def shape(config: Mapping[str, Any]) -> tuple[int, int]:
    """L and R, at their largest."""
    sizes = [2 if isinstance(A, str) else len(A) for A in config["mixing"]]
    R = max(config["student_rank"]) * max(config["heads"]) * (1 if all(config["tied"]) else 2)
    return max(L or size for L in config["tokens"] for size in sizes), R
