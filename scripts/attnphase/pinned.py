"""The settings of NumPy and torch that a job starts with, whatever the caller has set."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import ModuleType

import numpy as np


@contextmanager
def pinned(threads: int | None = None, flush_denormal: bool = False) -> Iterator[None]:
    """The caller's settings and random state are back at the end.

    A torch that is not loaded has no settings to undo, and is left unloaded.
    """
    with ExitStack() as stack:
        stack.enter_context(np.errstate(all="warn", under="ignore"))
        if torch := sys.modules.get("torch"):
            _pin_modes(torch, stack)
            _pin_arithmetic(torch, stack, threads, flush_denormal)
        yield


def _pin_modes(torch: ModuleType, stack: ExitStack) -> None:
    stack.enter_context(torch.inference_mode(False))
    stack.enter_context(torch.enable_grad())
    stack.enter_context(torch.autograd.set_detect_anomaly(False))
    for device in ("cpu", "cuda"):
        stack.callback(torch.set_autocast_enabled, device, torch.is_autocast_enabled(device))
        torch.set_autocast_enabled(device, False)
    stack.callback(torch.set_default_dtype, torch.get_default_dtype())
    torch.set_default_dtype(torch.float32)
    if torch.get_default_device().type != "cpu":  # to name any default slows every operation
        stack.enter_context(torch.device("cpu"))
    stack.enter_context(torch.random.fork_rng(devices=[]))
    torch.default_generator.manual_seed(0)


def _pin_arithmetic(
    torch: ModuleType, stack: ExitStack, threads: int | None, flush_denormal: bool
) -> None:
    """Products in full single precision, and not in TF32 or bfloat16."""
    for backend in (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul):
        stack.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
    with suppress(RuntimeError):  # it has no one value if the caller set the backends apart
        stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
    torch.set_float32_matmul_precision("highest")
    stack.callback(torch.set_flush_denormal, bool(torch.tensor(1e-30) * 1e-10 == 0))
    torch.set_flush_denormal(flush_denormal)
    if threads:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads)
