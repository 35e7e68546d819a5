"""Choosing the device of a training job."""

import fcntl
import os
import re
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from attnphase.errors import NO_TORCH, InputError
from attnphase.study.catalog.kinds import KINDS
from attnphase.study.catalog.memory import Shape, Values
from attnphase.training.backend import Backend


def cuda(card: int, kind: str, values: Values, shape: Shape) -> Backend:
    """The backend for a card, if torch can run on it and these cells fit."""
    torch = _torch_with_cuda()
    properties = torch.cuda.get_device_properties(card)
    capability = 10 * properties.major + properties.minor
    check_kernels(properties.name, capability, torch.cuda.get_arch_list())
    backend = Backend(f"cuda:{card}")
    free, size = backend.free_bytes(), KINDS[kind].cell_bytes
    if size and (need := size(values, shape)) > free:
        raise InputError(
            f"dim = {max(values['dim'])} with alpha = {max(values['alpha']):g} needs "
            f"{need / 1e9:,.1f} GB on the card, and {properties.name} has "
            f"{free / 1e9:,.1f} GB free. Lower dim or alpha, or set device: cpu."
        )
    return backend


def claim_card() -> int:
    """The index of a card that this job holds until it ends.

    Snakemake counts local GPUs but assigns none. SLURM does, and may share a card between its
    jobs: so only the processes of one allocation take turns.
    """
    torch, allocation = _torch_with_cuda(), os.environ.get("SLURM_JOB_ID", "local")
    cards = [torch.cuda.get_device_properties(k).uuid for k in range(torch.cuda.device_count())]
    folder = Path(tempfile.gettempdir(), f"attnphase-{os.getuid()}")
    return lock_one([f"{allocation}-{card}" for card in cards], folder)


def current_card() -> int:
    """For a notebook. It takes no lock, which would stop every job for as long as it is open."""
    return int(_torch_with_cuda().cuda.current_device())


def _torch_with_cuda() -> ModuleType:
    try:
        import torch
    except ModuleNotFoundError:
        raise InputError(NO_TORCH) from None

    if not torch.cuda.is_available():
        raise InputError(
            f"device is cuda, but torch {torch.__version__} finds no CUDA device on "
            f"{os.uname().nodename}. Run on a GPU node with a CUDA build of torch, "
            "or set device: cpu."
        )
    return torch


def check_kernels(card: str, capability: int, architectures: Sequence[str]) -> None:
    """torch calls a card available that it has no kernels for, and fails at the first product.

    Machine code (`sm_70`) runs on later cards of its generation, and PTX (`compute_70`) on all.
    """
    built = [m.groups() for name in architectures if (m := re.match(r"(sm|compute)_(\d+)", name))]
    for form, number in built:
        same_generation = int(number) // 10 == capability // 10
        if int(number) <= capability and (same_generation or form == "compute"):
            return
    if built:  # an AMD build lists none of these
        too_old = capability < min(int(number) for _, number in built)
        build = "CUDA 12.6 (cu126)" if too_old else "CUDA 13.0 (cu130) or later"
        raise InputError(
            f"the installed torch has no kernels for the {card} (sm_{capability}). Install its "
            f"build for {build}, as PyTorch's installation page describes, or set device: cpu."
        )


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
