"""Hashes of one of our modules with all the project's code that it imports, in whatever form."""

import json
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from hashlib import sha256

from attnphase.errors import InputError
from attnphase.files import PACKAGE, SOURCES, write_text
from attnphase.inputs import syntax

_KEPT = PACKAGE / "__pycache__" / "fingerprints.json"


def fingerprint(module: str) -> str:
    """Of their syntax, for a module's full name such as `attnphase.jobs.theory`."""
    digests = [(name, _scanned()[_file(name)][0]) for name in loaded_by([module])]
    return sha256(repr(digests).encode()).hexdigest()[:12]


def checksum(modules: Iterable[str]) -> str:
    """Of their bytes: a docstring may be a caption, and a help text a line of the report."""
    return sha256(b"".join(SOURCES[_file(name)] for name in loaded_by(modules))).hexdigest()


def loaded_by(modules: Iterable[str]) -> list[str]:
    return syntax.closure(modules, lambda x: _scanned()[file][1] if (file := _file(x)) else None)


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
