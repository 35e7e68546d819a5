"""What is remembered of a model, such as its nodes and its symmetries."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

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
