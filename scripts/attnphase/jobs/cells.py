"""Compute the cells of one job."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path

from attnphase.cells import paths, store
from attnphase.cells.fingerprint import AMP, fingerprint
from attnphase.errors import InputError


def main(kind: str, device: str, first: str, *batched: str) -> None:
    """`first` is one cell's path; each of `batched` is `axis=value,value,…`, varied around it."""
    root, base = paths.parse(kind, first)
    grid = {axis: [value] for axis, value in base.items()}
    grid |= {axis: values.split(",") for axis, values in (text.split("=") for text in batched)}
    _check_code(kind, grid)
    cells = [(Path(root, path), cell) for path, cell in paths.expand(kind, grid)]
    todo = [(path, cell) for path, cell in cells if not _finished(path, kind, cell)]
    print(f"{kind}: computing {len(todo)} of {len(cells)} cells", flush=True)
    settings = [{axis: paths.decode(axis, text) for axis, text in c.items()} for _, c in todo]
    module = import_module(f"attnphase.jobs.{kind}")
    if kind == "training":
        from attnphase.jobs.devices import claim

        results = module.compute(settings, claim(device))
    else:
        results = module.compute(settings)
    for index, result in results:
        store.write(todo[index][0], kind, todo[index][1], result)


def _check_code(kind: str, grid: paths.Grid) -> None:
    amp = [method for method in grid.get("method", []) if method.startswith("amp")]
    if grid["code"][0] != fingerprint(f"jobs.{kind}") or any(
        fingerprint(AMP) not in m for m in amp
    ):
        raise InputError(
            f"the {kind} code changed after this job was planned. Run the same command again."
        )


def _finished(path: Path, kind: str, cell: Mapping[str, str]) -> bool:
    """A batch keeps the cells that it already has."""
    try:
        store.read(path, kind, cell)
    except (FileNotFoundError, store.DamagedCell):
        return False
    return True
