"""Which code computed a cell.

Each kind of cell and each optimizer has a revision, which stands in the paths of its cells. It is
a hash of the syntax of its module, and of all the project's code that this imports.
"""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from hashlib import sha256

from attnphase.errors import InputError
from attnphase.files import PACKAGE, SOURCES, write_text
from attnphase.models.attention.model import Family
from attnphase.study.catalog.kinds import KINDS
from attnphase.study.catalog.optimizers import OPTIMIZERS
from attnphase.study.inputs import syntax

MODULES = {name: kind.function.partition(":")[0] for name, kind in KINDS.items()}
MODULES |= {name: optimizer.__module__ for name, optimizer in OPTIMIZERS.items()}
Revisions = Mapping[str, str]  # by kind, by optimizer and by user's file
_KEPT = PACKAGE / "__pycache__" / "fingerprints.json"


@cache
def revision(name: str) -> str:
    digests = [(module, _scanned()[_file(module)][0]) for module in loaded_by([MODULES[name]])]
    return sha256(repr(digests).encode()).hexdigest()[:12]


def current() -> dict[str, str]:
    return {name: revision(name) for name in MODULES}


def checksum(modules: Iterable[str]) -> str:
    """Of their bytes: a docstring may be a caption, and a help text a line of the report."""
    return sha256(b"".join(SOURCES[_file(name)] for name in loaded_by(modules))).hexdigest()


def loaded_by(modules: Iterable[str]) -> list[str]:
    def imports_of(module: str) -> list[str] | None:
        override = Family._overrides.get(module, "").partition(":")[0]
        return [*_scanned()[file][1], override] if (file := _file(module)) else None

    return syntax.closure(modules, imports_of)


def check_unedited(module: str) -> None:
    """What a process imports late must be the code that it began with, and named its cells by."""
    for file in map(_file, loaded_by([module])):
        with suppress(OSError):
            now = (PACKAGE.parent / file).read_bytes()
            if now == SOURCES[file] or _scan(file, now)[0] == _scanned()[file][0]:
                continue
        raise InputError(
            f"attnphase's own {file} has changed since this process loaded the package. "
            "Restart Python, or run the same command again."
        )


@cache
def _file(module: str) -> str:
    """Empty unless it is ours. The package's own __init__ holds no mathematics."""
    if module == PACKAGE.name:
        return ""
    return next((file for file in syntax.files_for(module) if file in SOURCES), "")


@cache
def _scanned() -> dict[str, tuple[str, list[str]]]:
    """By file. It is kept until any of them changes: parsing takes longer than a job."""
    key = sha256(repr(list(SOURCES)).encode() + b"".join(SOURCES.values())).hexdigest()
    with suppress(OSError, ValueError, KeyError):
        return dict(json.loads(_KEPT.read_bytes())[key])
    found = {}
    for file, source in SOURCES.items():
        digest, imports = _scan(file, source)
        found[file] = digest, sorted(set(imports))
    with suppress(InputError):  # a read-only installation
        write_text(_KEPT, json.dumps({key: found}))
    return found


def _scan(file: str, source: bytes) -> tuple[str, list[str]]:
    try:
        return syntax.scan(source, syntax.package_of(file), ours=True)
    except (SyntaxError, ValueError, ImportError):  # a draft stops nothing that does not import it
        return sha256(source).hexdigest(), []
