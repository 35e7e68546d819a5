"""Comparisons in a model's observables, for fields that lie exactly on a kink of the loss.

Such a field has |y − z| = ε, say, but rounding leaves the two sides apart in their last digit. It
would then count at random for `<` and for `<=`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

COMPARISONS = {"lt", "le", "gt", "ge", "eq", "ne", "less", "less_equal", "greater", "greater_equal"}
ROUNDING = 1e-10  # of the two sides' size


class EqualWithinRounding(TorchFunctionMode):
    """While it is active, torch compares two numbers as equal if only rounding parts them."""

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        is_comparison = getattr(function, "__name__", "").strip("_") in COMPARISONS
        if is_comparison and len(args) == 2 and args[0].is_floating_point():
            left, right = args
            gap, size = (left - right).abs(), (left.abs() + abs(right)).nan_to_num(0, 0).mean()
            args = torch.where(gap <= ROUNDING * size, right, left), right
        return function(*args, **(kwargs or {}))
