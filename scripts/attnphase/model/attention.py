"""A released name of `family.attention`."""

from attnphase.family.attention import Attention
from attnphase.family.positions import positions

__all__ = ["Attention", "positions"]
