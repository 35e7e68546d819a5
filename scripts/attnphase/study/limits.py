"""What a valid config can still ask too much of. Checked before any cell is listed."""

from attnphase.config.schema import Config
from attnphase.config.values import MAX_CELLS
from attnphase.errors import InputError
from attnphase.study import grids
from attnphase.study.costs import cell_bytes, machine_gb

CLUSTER_GB = 2000.0


def check_size(config: Config) -> None:
    cells = sum(grids.count(config, kind) for kind in grids.kinds(config))
    if cells > MAX_CELLS:
        axes = {key: len(value) for key, value in config if isinstance(value, tuple)}
        long = " × ".join(f"{size:,} {key}" for key, size in axes.items() if size > 1)
        raise InputError(
            f"the study has {cells:,} cells ({long}), over the limit of {MAX_CELLS:,}. "
            "Shorten an axis, or split it into several studies: they share their cells."
        )


def check_data(config: Config, cluster: bool = False) -> None:
    """Each cell has a sentence, room for its positions, and fits in memory."""
    alpha, d, L = min(config.alpha), min(config.dim), max(map(len, config.mixing))
    if round(alpha * d) < 1:
        raise InputError(
            f"alpha = {alpha:g} gives no sentence at dim = {d}: n = round(alpha × dim) is 0. "
            f"Raise alpha to {1 / d:g} or more, or raise dim."
        )
    if d < L:
        raise InputError(
            f"dim = {d} is too small for the positions of {L} tokens. Raise it to {L}."
        )
    alpha, d = max(config.alpha), max(config.dim)
    need = cell_bytes(alpha, d, L, max(config.student_rank)) / 1e9
    limit = config.memory_gb or (CLUSTER_GB if cluster else machine_gb())
    if need > limit:
        raise InputError(
            f"dim = {d} with alpha = {alpha:g} needs {need:,.1f} GB of memory for one cell, "
            f"over the limit of {limit:,.1f} GB. Lower dim or alpha, or set memory_gb to what your "
            "nodes have."
        )
