"""Torch's operations on arrays of terms, by their names in ATen, which is torch's core library.

A rule takes by position the arguments that have no default in torch, and the others by torch's
names. It must read each one that it takes. If code sets one that the rule does not take, the code
runs in torch.
"""

from collections.abc import Callable
from typing import Any

from attnphase.compiler.rules import elementwise, indexing, linear, losses, order, reductions

RULES: dict[str, Callable[..., Any]] = {
    **elementwise.RULES,
    **reductions.RULES,
    **order.RULES,
    **indexing.RULES,
    **linear.RULES,
    **losses.RULES,
}
