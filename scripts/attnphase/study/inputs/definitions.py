"""What a config names as `file.py:name`, or the API is handed as an object."""

import re
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

from attnphase.errors import InputError
from attnphase.files import located
from attnphase.study.inputs.code import Code, Definition
from attnphase.study.inputs.reading import Identity, Reading


class Given(str):
    """The name of a class or a function that has no file, such as one of a notebook."""

    object: Any
    token: str  # the same in a worker that it is sent to

    @classmethod
    def of(cls, given: Any, name: str) -> Self:
        text = cls(name)
        text.object, text.token = given, str(id(given))
        return text


def is_named(text: str) -> bool:
    file, _, name = text.rpartition(":")
    return file.endswith(".py") and name.isidentifier()


def read(text: str, what: str, build: Callable[[Any, str], Any], file: str = "") -> Reading:
    """`build` gets a `Definition` or the given object, with its name. `what` begins each error."""
    if isinstance(text, Given):
        spelling = _spelling(text, text.token)
        return Reading(Identity(text, spelling), lambda: build(text.object, str(text)))
    named, _, name = (file or text).rpartition(":")
    path = located(named, f"{what} {text}")
    try:
        code = Code.read(path)
    except (OSError, SyntaxError, ValueError, ImportError) as error:
        raise InputError(f"{what} {text} cannot be loaded: {error}") from None
    files = {source.file: source.content for source in code.sources}
    identity = Identity(f"{path}:{name}", _spelling(name, code.digest), files=files)
    return Reading(identity, lambda: build(*_defined(Definition(code, name), path, what)), code)


def _spelling(name: str, digest: str) -> str:
    own = sha256(f"{name} {digest}".encode()).hexdigest()[:12]
    return f"{re.sub('[^a-z0-9_]', '', name.lower())[:30]}-{own}"


def _defined(definition: Definition, path: Path, what: str) -> tuple[Definition, str]:
    shown = f"{path.name}:{definition.name}"
    try:
        found = definition.get()
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{what} {shown} cannot be loaded: its file raised {type(error).__name__}: {error}"
        ) from error
    if not callable(found):
        raise InputError(f"{what} {shown} does not exist: its file defines no {definition.name}.")
    return definition, shown


def target(found: Any) -> Any:
    """The object itself."""
    return found.get() if isinstance(found, Definition) else found
