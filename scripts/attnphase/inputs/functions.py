"""An attention given as `file.py:function`."""

import re
from functools import partial
from hashlib import sha256

from attnphase.errors import InputError
from attnphase.files import located
from attnphase.inputs.code import Code, Definition
from attnphase.inputs.reading import Identity, Reading
from attnphase.model.forms import SOFTMAX, Form, UserFunction

BUILT_IN = "softmax"


def read(text: str) -> Reading:
    file, _, name = text.rpartition(":")
    path = located(file, f"the attention function {text}")
    try:
        code = Code.read(path)
    except (OSError, SyntaxError, ValueError, ImportError) as error:
        raise InputError(f"the attention function {text} cannot be loaded: {error}") from None
    digest = sha256(f"{name} {code.digest}".encode()).hexdigest()[:12]
    spelling = f"{re.sub('[^a-z0-9_]', '', name.lower())[:30]}-{digest}"
    files = {source.file: source.content for source in code.sources}
    identity = Identity(f"{path}:{name}", spelling, files=files)
    return Reading(identity, partial(_form, Definition(code, name), f"{path.name}:{name}"))


def load(text: str) -> Form:
    return SOFTMAX if text == BUILT_IN else read(text).value()


def _form(definition: Definition, shown: str) -> Form:
    try:
        function = definition.get()
    except (Exception, SystemExit) as error:
        raise InputError(
            f"the attention function {shown} cannot be loaded: its file raised "
            f"{type(error).__name__}: {error}"
        ) from error
    if not callable(function):
        raise InputError(
            f"the attention function {shown} does not exist: its file defines no {definition.name}."
        )
    return UserFunction(definition, shown)
