"""Rough costs of a grid of cells, for resource requests and the opening message."""

import math
import os
from statistics import fmean

from attnphase.cells.paths import Grid, decode, decode_method

_START_UP = {"training": 0.3, "baseline": 0.25, "picture": 0.3}  # seconds; theory loads numba too
_SEARCH = {"theory": 0.3, "threshold": 5.0, "boundary": 5.0, "limit": 4.0}


def machine_gb() -> float:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9


def token_bytes(alpha: float, d: int, L: int) -> int:
    return 4 * round(alpha * d) * L * d


def cell_bytes(alpha: float, d: int, L: int, r: int) -> float:
    """Tokens, and the arrays that one student needs for each sentence."""
    return 1.2 * token_bytes(alpha, d, L) + 100 * round(alpha * d) * L * L * r


def memory_mb(kind: str, grid: Grid) -> int:
    """For one job: a batch holds one set of tokens at a time."""
    if "dim" not in grid:
        return 1500
    L = max(len(decode("mixing", A)) for A in grid["mixing"])
    alpha, d, r = (max(_numbers(grid, axis)) for axis in ("alpha", "dim", "student_rank"))
    return math.ceil(800 + cell_bytes(alpha, int(d), L, int(r)) / 1e6)


def start_up(kind: str) -> float:
    return _START_UP.get(kind, 1.2)


def seconds(kind: str, grid: Grid, shared: bool = False) -> float:
    """One core's time for all the cells, without start-up. `shared`: they batch over ω."""
    cells = math.prod(map(len, grid.values()))
    lengths = [len(decode("mixing", A)) for A in grid["mixing"]]
    sizes = [L * r for L in lengths for r in _numbers(grid, "student_rank")]
    if kind in _SEARCH:
        return cells * _SEARCH[kind] * fmean(1 if size == 2 else size**2 for size in sizes)
    entries = fmean(_numbers(grid, "alpha")) * fmean(d * d for d in _numbers(grid, "dim"))
    drawing = 2e-8 * entries * fmean(lengths) / (len(grid["omega"]) if shared else 1)
    if kind == "baseline":
        return cells * drawing
    gradients = 1000 if kind == "picture" else fmean(map(_gradients, grid["method"]))
    each = (0.8e-10 if shared else 2e-10) * entries * fmean(sizes) * (1 + 2 * (max(lengths) > 2))
    return cells * (drawing + gradients * (each + 2e-5))


def _gradients(text: str) -> float:
    method = decode_method(text)
    if "time" in method:
        return 80 + method["time"] / 12
    return float(method.get("steps", 10_000 if method["optimizer"] == "amp" else 300))


def _numbers(grid: Grid, axis: str) -> list[float]:
    return [float(text) for text in grid.get(axis, ["1"])]
