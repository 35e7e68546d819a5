"""The array types."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Tensor = Any  # an array of NumPy or of torch
