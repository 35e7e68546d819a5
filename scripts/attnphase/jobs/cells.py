"""Compute the cells of one job."""

from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name

from attnphase.catalog.kinds import KINDS
from attnphase.cells import paths, store
from attnphase.cells.revisions import revision
from attnphase.errors import InputError
from attnphase.training.backend import Backend


def main(kind: str, device: str, first: str, *batched: str) -> None:
    """`first` is one cell's path; each of `batched` is `axis=value,value,…`, varied around it."""
    root, base = paths.parse(kind, first)
    grid = {axis: [value] for axis, value in base.items()}
    grid |= {axis: values.split(",") for axis, values in (text.split("=") for text in batched)}
    _check_code(kind, grid)
    cells = [(Path(root, path), cell) for path, cell in paths.expand(kind, grid)]
    todo = [(path, cell) for path, cell in cells if not _finished(path, kind, cell)]
    print(f"{kind}: computing {len(todo)} of {len(cells)} cells", flush=True)
    if not todo:
        return
    arguments: list[object] = [[paths.settings(cell) for _, cell in todo]]
    if KINDS[kind].on_device:
        arguments.append(Backend() if device == "cpu" else _card(grid))
    for index, result in resolve_name(KINDS[kind].compute)(*arguments):
        store.write(todo[index][0], kind, todo[index][1], result)


def _card(grid: paths.Grid) -> Backend:
    from attnphase.jobs import devices  # a CPU job's time is mostly imports

    return devices.cuda(devices.claim_card(), paths.values(grid))


def _check_code(kind: str, grid: paths.Grid) -> None:
    planned = {kind: grid["code"][0]}
    planned |= {method.name: method.revision for method in paths.values(grid).get("method", [])}
    for name, code in planned.items():
        if code != revision(name):
            raise InputError(
                f"the {name} code changed after this job was planned. Run the same command again."
            )


def _finished(path: Path, kind: str, cell: Mapping[str, str]) -> bool:
    """A job keeps the cells that it already has."""
    try:
        store.read(path, kind, cell)
    except (FileNotFoundError, store.DamagedCell):
        return False
    return True
