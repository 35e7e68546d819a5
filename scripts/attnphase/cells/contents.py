"""A user's file stands in the paths of its cells by its content, and not by its name."""

import re
from collections.abc import Mapping
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from attnphase.catalog.axes import FILE_AXES
from attnphase.cells.fingerprint import file_fingerprint
from attnphase.errors import InputError
from attnphase.inputs import functions, vocabularies

UNFETCHED = "unfetched"


def key(axis: str, text: str) -> str:
    """Its entry in a study's record of its code."""
    return f"{axis} {text}"


def named(config: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each axis with each file that the config gives it."""
    return [(a.name, text) for a in FILE_AXES for text in config[a.name] if text != a.default]


def current(config: Mapping[str, Any]) -> dict[str, str]:
    """The spelling of each file as it is today."""
    found: dict[str, str] = {}
    seen: dict[tuple[str, str], str] = {}
    for axis, text in named(config):
        if axis == "vocabulary" and not vocabularies.locate(text).exists():
            continue
        found[key(axis, text)] = spelt = spelling(axis, location(axis, text))
        if (first := seen.setdefault((axis, spelt), text)) != text:
            raise InputError(f"{axis} lists {first} and {text}, which are the same; keep one.")
    return found


def arguments(config: Mapping[str, Any]) -> list[str]:
    """For a job: `axis:spelling=file`, for each file."""
    spelt = current(config)
    return [f"{axis}:{spelt[key(axis, x)]}={location(axis, x)}" for axis, x in named(config)]


def location(axis: str, text: str) -> str:
    """As a job can find it, from any folder."""
    if axis == "vocabulary":
        return str(vocabularies.locate(text))
    return "{}:{}".format(*functions.locate(text))


def spelling(axis: str, location: str) -> str:
    if axis == "vocabulary":
        file = vocabularies.locate(location)
        return _table_spelling(file, file.stat().st_mtime_ns)
    path, name = functions.locate(location)
    try:
        digest = sha256(f"{name} {file_fingerprint(path)}".encode()).hexdigest()[:12]
    except (SyntaxError, ValueError, ImportError) as error:
        raise InputError(f"the attention function {location} cannot be read: {error}") from None
    return f"{re.sub('[^a-z0-9_]', '', name.lower())[:30]}-{digest}"


@cache
def _table_spelling(file: Path, modified: int) -> str:
    table = vocabularies.read(file)
    return f"{len(table)}x{table.shape[1]}-{sha256(table.data).hexdigest()[:12]}"
