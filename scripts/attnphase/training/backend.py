"""The array library that the kernel runs in: NumPy, or torch on any device."""

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import numpy as np

from attnphase.model.arrays import Array, Tensor


class OutOfRoom(MemoryError):
    """Lazy tokens have outgrown the memory."""


@dataclass(frozen=True)
class Backend:
    """NumPy, unless `device` names one of torch's. The process may hold `memory` bytes."""

    device: str | None = None
    memory: float = math.inf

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

    def require(self, size: int) -> None:
        """Raise OutOfRoom unless so many bytes are free. Linux would grant them, and kill later."""
        if size > self.free_bytes():
            raise OutOfRoom

    def empty(self, *shape: int) -> Tensor:
        if self.device is None:
            return np.empty(shape, np.float32)
        return self.xp.empty(shape, dtype=self.xp.float32, device=self.device)

    def free_bytes(self) -> float:
        """What torch has cached on a card is free too."""
        if self.device not in (None, "cpu"):
            cuda, card = self.xp.cuda, self.device
            cached = cuda.memory_reserved(card) - cuda.memory_allocated(card)
            return float(cuda.mem_get_info(card)[0] + cached)
        available = int(re.findall(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())[0])
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return min(1024 * available, self.memory - pages * os.sysconf("SC_PAGE_SIZE"))

    def get(self, tensor: Tensor) -> Array:
        return np.asarray(tensor if self.device is None else tensor.cpu())
