"""The positional-to-semantic phase transition in dot-product attention."""

from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"
__all__ = ["InputError", "load_study", "locate_thresholds", "snakefile", "solve", "train"]

if TYPE_CHECKING:
    from attnphase.api import InputError, load_study, locate_thresholds, snakefile, solve, train


def __getattr__(name: str) -> Any:
    # On demand: every job imports this package, and none of them needs the API.
    if name in __all__:
        from attnphase import api

        return getattr(api, name)
    raise AttributeError(f"module 'attnphase' has no attribute {name!r}")
