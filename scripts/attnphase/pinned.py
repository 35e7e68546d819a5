"""The settings of NumPy and torch that a job starts with, whatever the caller has set."""

import random
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import ModuleType

import numpy as np

SETTINGS = threading.RLock()  # they belong to the whole process, so its threads take turns


@contextmanager
def pinned(threads: int | None = None, flush_denormal: bool = False) -> Iterator[None]:
    """The caller's settings and random state are back at the end, whatever was set meanwhile.

    A torch that is not loaded has no settings to undo, and is left unloaded.
    """
    with SETTINGS, ExitStack() as stack:
        stack.enter_context(np.errstate(all="warn", under="ignore"))
        # Unseeded, as in a new process, so that a draw from them shows as one.
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(random.setstate, random.getstate())
        np.random.seed()
        random.seed()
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
    _pin_device(torch, stack)
    stack.enter_context(torch.random.fork_rng(devices=[]))
    torch.default_generator.manual_seed(0)


def _pin_device(torch: ModuleType, stack: ExitStack) -> None:
    """To name any default slows every operation, so the CPU is named only over another."""
    default = torch.get_default_device()
    with suppress(AttributeError):  # only this private name tells a default from a `with` block
        named = getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None)
        default = named and named.device
    stack.callback(torch.set_default_device, default)
    torch.set_default_device(None)
    if torch.get_default_device().type != "cpu":  # inside the caller's `with torch.device(…)`
        stack.enter_context(torch.device("cpu"))
        stack.callback(torch.set_default_device, None)  # they end in the reverse of their order


def _pin_arithmetic(
    torch: ModuleType, stack: ExitStack, threads: int | None, flush_denormal: bool
) -> None:
    """Products and convolutions in full single precision, and not in TF32 or bfloat16."""
    cuda, cudnn, mkldnn = torch.backends.cuda, torch.backends.cudnn, torch.backends.mkldnn
    layers = cudnn.conv, cudnn.rnn, mkldnn.conv, mkldnn.rnn
    for backend in (cuda.matmul, mkldnn.matmul, *layers):
        stack.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
    for backend in layers:
        backend.fp32_precision = "ieee"
    with suppress(RuntimeError):  # it has no one value if the caller set the backends apart
        stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
    torch.set_float32_matmul_precision("highest")
    stack.callback(torch.set_flush_denormal, bool(torch.tensor(1e-30) * 1e-10 == 0))
    torch.set_flush_denormal(flush_denormal)
    for name in ("benchmark", "deterministic", "enabled"):
        stack.callback(setattr, cudnn, name, getattr(cudnn, name))
    # The public setter imports torch's compiler, which takes seconds.
    setter = getattr(torch._C, "_set_deterministic_algorithms", torch.use_deterministic_algorithms)
    stack.callback(
        setter,
        torch.are_deterministic_algorithms_enabled(),
        warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
    )
    setter(False)
    stack.callback(torch.set_num_threads, torch.get_num_threads())
    if threads:
        torch.set_num_threads(threads)
