"""Solvable models of dot-product attention: their theory and their training, side by side."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

# `files` reads our code as it is now. Asked for later, either would load the API below.
import attnphase.files
import attnphase.progress  # noqa: F401
from attnphase.model.base import Model as Model
from attnphase.model.random import Random as Random

__version__ = "0.1.0"
# They need torch, so `import *` leaves them out.
_TORCH = {
    "StudentModule": "attnphase.models.attention.modules:StudentModule",
    "TeacherModule": "attnphase.models.attention.modules:TeacherModule",
    "Transformer": "attnphase.models.histogram.transformer:Transformer",
}

if TYPE_CHECKING:
    from attnphase.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    # On demand: every job imports this package, and none of them needs the API.
    if name in _TORCH:
        return resolve_name(_TORCH[name])
    if name == "__all__" or (not name.startswith("_") and name in __getattr__("__all__")):
        return resolve_name(f"attnphase.api:{name}")
    raise AttributeError(f"module 'attnphase' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), *_TORCH, "__version__"]
