"""Choosing the device of a training job."""

import fcntl
import os
import tempfile
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from attnphase.errors import InputError
from attnphase.training.backend import Backend


@cache  # a second claim would wait for this process's own lock
def claim(device: str) -> Backend:
    """NumPy for `cpu`; for `cuda`, a card that this process holds until it ends."""
    if device == "cpu":
        return Backend()
    try:
        import torch
    except ModuleNotFoundError:
        raise InputError("device is cuda, but torch is not installed: pip install torch") from None

    if not torch.cuda.is_available():
        raise InputError(
            f"device is cuda, but torch {torch.__version__} finds no CUDA device on "
            f"{os.uname().nodename}. Run on a GPU node with a CUDA build of torch, "
            "or set device: cpu."
        )
    cards = [
        str(torch.cuda.get_device_properties(k).uuid) for k in range(torch.cuda.device_count())
    ]
    # Snakemake counts local GPUs but assigns none. Cards go by UUID: SLURM renumbers them by job.
    folder = Path(tempfile.gettempdir(), f"attnphase-{os.getuid()}")
    return Backend(f"cuda:{lock_one(cards, folder)}")


def lock_one(names: Sequence[str], folder: Path) -> int:
    """Wait for one of the named locks, and give its index. The system frees it at exit."""
    folder.mkdir(exist_ok=True)
    while True:
        for index, name in enumerate(names):
            handle = os.open(folder / f"{name}.lock", os.O_CREAT | os.O_RDWR, 0o600)
            try:
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(handle)
            else:
                return index
        time.sleep(0.2)
