"""The values of the attention family's keys, as people type them."""

import os
import re
from pathlib import Path
from typing import Any

from attnphase.model.base import MAX_TOKENS
from attnphase.models.attention import mixing
from attnphase.models.attention.mixing import Matrix
from attnphase.study.catalog.values import (
    AUTO,
    NOTHING,
    Parser,
    items_of,
    number,
    several,
    texts,
    whole,
    within,
)
from attnphase.study.inputs import definitions, functions, hub, vocabularies

MAX_ENTRIES = 2000  # characters of a matrix, which the path of a cell spells out


def _function(text: str) -> str:
    if text.lower() == functions.BUILT_IN:
        return functions.BUILT_IN
    if not definitions.is_named(text):
        raise ValueError("write softmax, or file.py:function, such as studies/attention.py:linear")
    return text


def _vocabulary(text: str) -> str:
    if text.lower() in NOTHING:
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


def _mixings(value: Any) -> tuple[Matrix | str, ...]:
    """Matrices by their size, and then the forms."""
    is_one = _is_table(value) and not all(map(_is_table, value))
    items = value if isinstance(value, list | tuple) and value and not is_one else [value]
    forms = {_form(item) for item in items if isinstance(item, str)}
    matrices = {_matrix(item) for item in items if not isinstance(item, str)}
    return (*sorted(matrices, key=lambda A: (len(A), A)), *sorted(forms))


def _form(text: str) -> str:
    if definitions.is_named(text := text.strip()):
        return text
    match = mixing.FORM.fullmatch(re.sub(r"\s", "", text.lower()))
    if not match or (match[1] == "previous") != (not match[2]):
        raise ValueError(
            "write a matrix by rows, such as [[0.6, 0.4], [0.4, 0.6]]; or diagonal(share), "
            "previous, band(width) or file.py:function"
        )
    if match[1] == "previous":
        return match[1]
    argument = within(0, 1) if match[1] == "diagonal" else whole(0, MAX_TOKENS)
    return f"{match[1]}({argument.parse(match[2]):.12g})"


def _tokens(value: Any) -> tuple[int | None, ...]:
    """None is the size of `mixing`."""
    items = items_of(value, int)
    counts = [x for x in items if str(x).lower() not in (AUTO, *NOTHING)]
    found = several(whole(2, MAX_TOKENS), rounded=True, empty=True).parse(counts)
    return (*[None] * (len(counts) < max(1, len(items))), *found)


def _is_table(value: Any) -> bool:
    rows = value if isinstance(value, list | tuple) else []
    return bool(rows) and all(isinstance(row, list | tuple) for row in rows)


def _matrix(value: Any) -> Matrix:
    if _is_table(value) and not 2 <= len(value) <= MAX_TOKENS:
        raise ValueError(f"it has {len(value)} rows; give 2 to {MAX_TOKENS}, one for each token")
    A = mixing.checked(value or None, number)
    widths = [sum(len(f"{x:.12g}") + 1 for x in row) for row in A]
    if sum(widths) > MAX_ENTRIES or max(widths) > 240:
        raise ValueError(
            "it is too long for the path of a cell; give a form such as diagonal(0.6) with "
            "`tokens`, or a function of L as file.py:function"
        )
    return A


MIXINGS = Parser(
    _mixings,
    "a square matrix whose rows sum to 1, diagonal(s), previous, band(w), or file.py:function",
    tuple,
)
TOKENS = Parser(_tokens, f"whole, 2 to {MAX_TOKENS}, or {AUTO}", int)
FUNCTIONS = texts(_function, "softmax, or file.py:function")
VOCABULARIES = texts(_vocabulary, "none, a .npy file, or a Hugging Face model[@revision][:tensor]")
