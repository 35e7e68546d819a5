"""The array library that the kernel runs in: NumPy, or torch on any device."""

from dataclasses import dataclass
from types import ModuleType

import numpy as np

from attnphase.model.arrays import Array, Tensor


@dataclass(frozen=True)
class Backend:
    """NumPy, unless `device` names one of torch's."""

    device: str | None = None

    @property
    def xp(self) -> ModuleType:
        if self.device is None:
            return np
        import torch  # two seconds of start-up, which CPU cells never pay

        return torch

    @property
    def patience(self) -> int:
        """Steps between two looks at the progress: on a card, each look stalls the queue."""
        return 1 if self.device is None else 8

    def put(self, array: Array) -> Tensor:
        """On the device, with floats in single precision."""
        array = np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else None)
        return array if self.device is None else self.xp.from_numpy(array).to(self.device)

    def get(self, tensor: Tensor) -> Array:
        return np.asarray(tensor if self.device is None else tensor.cpu())
