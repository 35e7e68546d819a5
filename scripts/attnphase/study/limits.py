"""What a valid config can still ask too much of. Checked before any cell is listed."""

import math
import os
from importlib.util import find_spec

from attnphase.catalog.costs import cell_bytes
from attnphase.catalog.optimizers import OPTIMIZERS, keys_of
from attnphase.catalog.values import MAX_CELLS
from attnphase.config.schema import Config
from attnphase.errors import NO_TORCH, InputError
from attnphase.study import grids

CLUSTER_GB = 2000.0


def machine_gb() -> float:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9


def memory_bytes(config: Config) -> float:
    return 1e9 * (config["memory_gb"] or math.inf)


def check_size(config: Config) -> None:
    # An optimizer's settings first: counting the cells lists their combinations.
    cells = max(math.prod(len(config[k.name]) for k in keys_of(o)) for o in config["optimizer"])
    if cells <= MAX_CELLS:
        cells = sum(grids.count(config, kind) for kind in grids.kinds(config))
    if cells > MAX_CELLS:
        axes = {key: len(value) for key, value in config.items() if isinstance(value, tuple)}
        long = " × ".join(f"{size:,} {key}" for key, size in axes.items() if size > 1)
        raise InputError(
            f"the study has {cells:,} cells ({long}), over the limit of {MAX_CELLS:,}. "
            "Shorten an axis, or split it into several studies: they share their cells."
        )


def check_data(config: Config, cluster: bool = False) -> None:
    """Each cell has a sentence, room for its positions, and fits in memory."""
    alpha, d, L = min(config["alpha"]), min(config["dim"]), max(map(len, config["mixing"]))
    if round(alpha * d) < 1:
        raise InputError(
            f"alpha = {alpha:g} gives no sentence at dim = {d}: n = round(alpha × dim) is 0. "
            f"Raise alpha to {1 / d:g} or more, or raise dim."
        )
    if d < L:
        raise InputError(
            f"dim = {d} is too small for the positions of {L} tokens. Raise it to {L}."
        )
    if "lazy" in config["sampling"]:
        _check_lazy(config, d, L)
    need = cell_bytes(config) / 1e9
    limit = config["memory_gb"] or (CLUSTER_GB if cluster else machine_gb())
    if need > limit:
        raise InputError(
            f"dim = {max(config['dim'])} with alpha = {max(config['alpha']):g} needs {need:,.1f} "
            f"GB of memory for one cell, over the limit of {limit:,.1f} GB. Lower dim or alpha, or "
            "set memory_gb to what your nodes have. `sampling: lazy` needs far less at large dim."
        )


def _check_lazy(config: Config, d: int, L: int) -> None:
    for name in config["optimizer"]:
        if not OPTIMIZERS[name].full_batch:
            raise InputError(
                f"the optimizer {name} cannot use sampling: lazy, since each of its samples would "
                "open new directions. Use sampling: dense, or a full-batch optimizer."
            )
    if d < (least := 2 * L - 1 + max(config["teacher_rank"])):
        raise InputError(f"dim = {d} is too small for sampling: lazy. Raise it to {least}.")


def check_torch(config: Config) -> None:
    if config["device"] == "cuda" and find_spec("torch") is None:
        raise InputError(NO_TORCH)
