"""Beside each table, in provenance/, a record of the plan that made it and of its bytes."""

import json
from collections.abc import Mapping
from hashlib import file_digest
from pathlib import Path
from typing import Any

from attnphase.files import write_text


def path_of(output: Path) -> Path:
    return output.parent / "provenance" / f"{output.name}.json"


def write(output: Path, identity: str, settings: Mapping[str, Any]) -> None:
    stamp = {"plan": identity, "sha256": _digest(output), **settings}
    write_text(path_of(output), json.dumps(stamp) + "\n")


def read(output: Path) -> dict[str, Any] | None:
    """The stamp, if there is one for the file as it is now."""
    try:
        stamp = json.loads(path_of(output).read_bytes())
        return dict(stamp) if stamp["sha256"] == _digest(output) else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def made_by(output: Path) -> str | None:
    return (read(output) or {}).get("plan")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
