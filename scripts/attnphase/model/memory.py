"""What is remembered of a model, such as its nodes and its symmetries."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

from attnphase.compiler.checking import Mismatch

Function = TypeVar("Function", bound=Callable[..., Any])
_caches: list[Any] = []


def remembered(most: int) -> Callable[[Function], Function]:
    def cached(function: Function) -> Function:
        _caches.append(lru_cache(maxsize=most)(function))
        return cast(Function, _caches[-1])

    return cached


def forget() -> None:
    """A class or a function of a notebook may call a helper that has since been written anew."""
    for cache in _caches:
        cache.cache_clear()


def redone_on_mismatch(work: Function) -> Function:
    """Do the work again from nothing, if it finds that some compiled code differs from torch.

    That code then runs in torch, so each piece of code can cause this only once.
    """

    @wraps(work)
    def redone(*given: Any, **named: Any) -> Any:
        while True:
            try:
                return work(*given, **named)
            except Mismatch:
                forget()

    return cast(Function, redone)
