"""Every path that a GPU takes, run on small cells and compared with NumPy on the CPU."""

import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from attnphase.files import WORKFLOW
from attnphase.study import contents, grids, loading
from attnphase.study.catalog.optimizers import OPTIMIZERS
from attnphase.study.cells import paths, store
from attnphase.study.config.schema import validate
from attnphase.study.jobs import cells

TOLERANCE = 0.01  # single precision rounds otherwise on a card, and adaptive steps amplify that
COMPARED = ("train_loss", "test_error", "curvature", "accuracy", "distance_trained")
_SMALL = {"alpha": 3, "dim": 100, "seeds": 1}
_PAPERS = _SMALL | {"omega": 0.3, "init": "semantic"}
_SHORT = {"gd_steps": 200, "adam_steps": 200, "sgd_steps": 200}
_OWN_MODEL = _SMALL | {"model": "logistic", "ridge": 0.3, "init": "random"}
_COUNTING = {"solution": "semantic", "samples": 64, "epochs": 2, "unfreeze_epochs": 1, "seeds": 1}

# A name → the kind of cell, and a config with one such cell.
PATHS: dict[str, tuple[str, dict[str, Any]]] = {
    **{name: ("training", _PAPERS | _SHORT | {"optimizer": name}) for name in OPTIMIZERS},
    "settle": ("training", _PAPERS | {"time": 20, "settle": True}),
    "trajectory": ("training", _PAPERS | {"trajectory": True}),
    "curvature": ("training", _PAPERS | {"curvature": True}),
    "lazy tokens": ("training", _PAPERS | {"sampling": "lazy", "dim": 20_000, "time": 50}),
    "the family": ("training", _PAPERS | {"heads": 2, "causal": True, "tokens": 3, "time": 50}),
    "own attention": (
        "training",
        _PAPERS | {"attention": f"{WORKFLOW / 'studies' / 'attention.py'}:sigmoid"},
    ),
    "own model": ("training", _OWN_MODEL),
    "structure": (
        "training",
        _SMALL
        | {
            "model": f"{WORKFLOW / 'studies' / 'gallery' / 'mixture.py'}:Mixture",
            "l1_penalty": 0.1,
            "time": 20,
        },
    ),
    "extensive rank": (
        "extensive_training",
        {"experiment": "extensive", "alpha": 0.5, "ridge": 0.1, "dim": 12, "seeds": 1},
    ),
    "histogram": ("histogram", {"experiment": "histogram", **_COUNTING}),
}


class Outcome(NamedTuple):
    """`gap` is the largest relative difference of a result."""

    path: str
    gap: float
    cpu_seconds: float
    card_seconds: float

    @property
    def agrees(self) -> bool:
        return self.gap <= TOLERANCE


def outcomes(device: str) -> Iterator[Outcome]:
    for name, (kind, settings) in PATHS.items():
        (row, seconds), (plain, plain_seconds) = (_run(kind, settings, x) for x in (device, "cpu"))
        yield Outcome(name, gap(row, plain), plain_seconds, seconds)


def gap(row: Mapping[str, Any], plain: Mapping[str, Any]) -> float:
    """Infinite where a number is missing, so that a failure on both devices is no agreement."""
    pairs = [(row.get(name), plain[name]) for name in COMPARED if plain.get(name)]
    return max((abs(x / y - 1) if x else float("inf") for x, y in pairs), default=float("inf"))


def _run(kind: str, settings: Mapping[str, Any], device: str) -> tuple[dict[str, Any], float]:
    config = loading.loaded(validate(settings))
    grid = grids.grid(config, kind)
    ((path, cell),) = paths.expand(kind, grid)
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        cells.compute(kind, Path(folder), grid, contents.places(config), device, float("inf"), 1)
        return store.read(Path(folder, path), kind, cell), time.perf_counter() - began
