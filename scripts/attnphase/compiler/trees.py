"""The tensors among the arguments of a torch function, which may be nested in containers."""

from collections.abc import Callable
from typing import Any

from torch import Tensor


def leaves(tree: Any) -> list[Any]:
    """List all that is in it, other than tuples, lists and dicts."""
    if isinstance(tree, dict):
        tree = list(tree.values())
    if isinstance(tree, tuple | list):
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [tree]


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in leaves(tree) if isinstance(leaf, Tensor)]


def mapped(tree: Any, function: Callable[[Tensor], Any]) -> Any:
    """Return a copy in which the function has replaced each tensor."""
    if isinstance(tree, dict):
        return {key: mapped(branch, function) for key, branch in tree.items()}
    if type(tree) in (tuple, list):
        return type(tree)(mapped(branch, function) for branch in tree)
    return function(tree) if isinstance(tree, Tensor) else tree
