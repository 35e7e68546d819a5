"""An attention given as `file.py:function`. Loading it runs the file."""

import sys
from functools import cache
from pathlib import Path
from types import ModuleType

from attnphase.errors import InputError
from attnphase.files import located
from attnphase.model.forms import SOFTMAX, Form, UserFunction

BUILT_IN = "softmax"


def locate(text: str) -> tuple[Path, str]:
    """The file, and the function's name."""
    file, _, name = text.rpartition(":")
    return located(file, f"the attention function {text}"), name


def load(text: str) -> Form:
    if text == BUILT_IN:
        return SOFTMAX
    path, name = locate(text)
    return _load(path, path.read_bytes(), name)


@cache
def _load(path: Path, source: bytes, name: str) -> Form:
    """Cached by the file's content, so that a notebook sees an edit."""
    shown = f"{path.name}:{name}"
    module = ModuleType(f"_attnphase_user_{path.stem}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    if str(path.parent) not in sys.path:  # last, so that a file beside it hides no library
        sys.path.append(str(path.parent))
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        raise InputError(
            f"the attention function {shown} cannot be loaded: its file raised "
            f"{type(error).__name__}: {error}"
        ) from error
    if not callable(function := getattr(module, name, None)):
        raise InputError(
            f"the attention function {shown} does not exist: {path} defines no {name}."
        )
    return UserFunction(function, shown)
