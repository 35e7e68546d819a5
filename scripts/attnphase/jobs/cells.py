"""Compute the cells of one job."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name

from attnphase.catalog.axes import FILE_AXES
from attnphase.catalog.kinds import KINDS
from attnphase.cells import contents, paths, store
from attnphase.cells.revisions import revision
from attnphase.errors import InputError
from attnphase.training.backend import Backend

CURRENT_CARD = "current"  # the device of a process that outlives its job, and so must lock no card


def main(kind: str, device: str, first: str, *more: str) -> None:
    """`first` is one cell's path. Each of `more` is `axis=value,value,…`, varied around it;
    `axis:value=` the file that a value stands for; or `memory_gb=` the config's limit.
    """
    given = dict(text.split("=", 1) for text in more)
    files = {name: given.pop(name) for name in list(given) if ":" in name}
    memory = _memory(given.pop("memory_gb", "inf"))
    root, base = paths.parse(kind, first)
    grid = {axis: [value] for axis, value in base.items()}
    grid |= {axis: values.split(",") for axis, values in given.items()}
    count = compute(kind, Path(root), grid, files, device, memory)
    print(f"{kind}: computed {count} of {math.prod(map(len, grid.values()))} cells")


def compute(
    kind: str, root: Path, grid: paths.Grid, files: Mapping[str, str], device: str, memory: float
) -> int:
    """Write those cells of the grid that `root` lacks, and say how many they were."""
    _check_code(kind, grid)
    cells = [(root / path, cell) for path, cell in paths.expand(kind, grid)]
    todo = [(path, cell) for path, cell in cells if not _finished(path, kind, cell)]
    if not todo:
        return 0
    arguments: list[object] = [[paths.settings(_with_files(cell, files)) for _, cell in todo]]
    if KINDS[kind].on_device:
        arguments.append(Backend(memory=memory) if device == "cpu" else _card(grid, device))
    if KINDS[kind].keeps_files:
        arguments.append([path for path, _ in todo])
    for index, result in resolve_name(KINDS[kind].compute)(*arguments):
        store.write(todo[index][0], kind, todo[index][1], result)
    return len(todo)


def _memory(gb: str) -> float:
    """The bytes that this job may hold: by the config, and by what SLURM has granted."""
    granted = float(os.environ.get("SLURM_MEM_PER_NODE", 0)) or math.inf  # 0 is the whole node
    return min(1e9 * float(gb), 2**20 * granted)


def _card(grid: paths.Grid, device: str) -> Backend:
    from attnphase.jobs import devices  # a CPU job's time is mostly imports

    card = devices.current_card() if device == CURRENT_CARD else devices.claim_card()
    return devices.cuda(card, paths.values(grid))


def _check_code(kind: str, grid: paths.Grid) -> None:
    planned = {kind: grid["code"][0]}
    planned |= {method.name: method.revision for method in paths.values(grid).get("method", [])}
    for name, code in planned.items():
        if code != revision(name):
            raise InputError(
                f"the {name} code changed after this job was planned. Run the same command again."
            )


def _with_files(cell: Mapping[str, str], files: Mapping[str, str]) -> dict[str, str]:
    """The cell with each file's place for its spelling, if the file still has that content."""
    found = dict(cell)
    for axis in FILE_AXES:
        if (spelt := cell.get(axis.name, axis.default)) == axis.default:
            continue
        found[axis.name] = place = files.get(f"{axis.name}:{spelt}", "")
        if not place or contents.spelling(axis.name, place) != spelt:
            raise InputError(
                f"the {axis.name} {place or spelt} changed after this job was planned. "
                "Run the same command again."
            )
    return found


def _finished(path: Path, kind: str, cell: Mapping[str, str]) -> bool:
    """A job keeps the cells that it already has."""
    try:
        store.read(path, kind, cell)
    except (FileNotFoundError, store.DamagedCell):
        return False
    return True
