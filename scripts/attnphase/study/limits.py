"""What a valid config can still ask too much of. Checked before any cell is listed."""

import math
import os
from collections.abc import Mapping
from importlib.util import find_spec

from attnphase.catalog.costs import cell_bytes
from attnphase.catalog.keys import HISTOGRAM
from attnphase.catalog.optimizers import keys_of
from attnphase.catalog.values import MAX_CELLS
from attnphase.config.schema import Config
from attnphase.errors import NO_TORCH, InputError
from attnphase.inputs import functions, vocabularies
from attnphase.study import combinations, grids

CLUSTER_GB = 2000.0


def machine_gb() -> float:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9


def memory_bytes(config: Config) -> float:
    return 1e9 * (config["memory_gb"] or math.inf)


def check_size(config: Config) -> None:
    # An optimizer's settings first: counting the cells lists their combinations.
    cells = max(math.prod(len(config[k.name]) for k in keys_of(o)) for o in config["optimizer"])
    cells = max([cells, *(math.prod(map(len, member.values())) for member in config["members"])])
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
    combinations.check(config)
    if not config["seeds"] or config["experiment"] == HISTOGRAM:
        return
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
    need = max(map(cell_bytes, config.each_member())) / 1e9
    limit = config["memory_gb"] or (CLUSTER_GB if cluster else machine_gb())
    if need > limit:
        raise InputError(
            f"dim = {max(config['dim'])} with alpha = {max(config['alpha']):g} needs {need:,.1f} "
            f"GB of memory for one cell, over the limit of {limit:,.1f} GB. Lower dim or alpha, or "
            "set memory_gb to what your nodes have. `sampling: lazy` needs far less at large dim."
        )


def with_tables(config: Config) -> Config:
    """`with_width`, for vocabularies that are on disk."""
    tables = [text for text in config["vocabulary"] if text != vocabularies.BUILT_IN]
    return with_width(config, {x: vocabularies.width(vocabularies.locate(x)) for x in tables})


def with_width(config: Config, widths: Mapping[str, int]) -> Config:
    """The study at the width of its vocabularies, which holds for its other members too."""
    if len(set(widths.values())) > 1:
        listed = ", ".join(f"{text} has {width}" for text, width in widths.items())
        raise InputError(
            f"the tables of a study's vocabulary must be equally wide, since that is its dim: "
            f"{listed}. Give each a study of its own."
        )
    return config.replaced(dim=tuple(set(widths.values()))) if widths else config


def torch_user(config: Config) -> str | None:
    """What in the study needs torch on any device."""
    if config["experiment"] == HISTOGRAM:
        return "experiment: histogram"
    own = {*config["attention"], *config["teacher_attention"]} - {functions.BUILT_IN}
    return f"the attention function {min(own)}" if own else None


def check_torch(config: Config) -> None:
    if find_spec("torch") is not None:
        return
    if config["device"] == "cuda":
        raise InputError(NO_TORCH)
    if user := torch_user(config):
        raise InputError(
            f"{user} needs torch, and torch is not installed. In a checkout run "
            "`make setup`, elsewhere `pip install torch`."
        )
