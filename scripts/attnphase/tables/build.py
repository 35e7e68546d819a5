"""Each table by its file name: how it is built, written and read."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from attnphase.files import write_text
from attnphase.tables import measured, random_starts, text, theory, training
from attnphase.tables.cells import read_cells


def build(
    name: str, plan: Mapping[str, Any], root: Path, folder: Path, partial: bool = False
) -> None:
    """Write `folder/name` from the cells under `root` and from other tables in `folder`."""
    cells = {kind: read_cells(root, kind, grid, partial) for kind, grid in plan["grids"].items()}

    def table(parent: str) -> pd.DataFrame:
        return read(folder / f"{parent}.csv")

    builders: dict[str, Callable[[], pd.DataFrame]] = {
        "theory.csv": lambda: theory.theory(cells["theory"]),
        "theory_scan.csv": lambda: theory.scan(cells["threshold"]),
        "thresholds.csv": lambda: theory.thresholds(cells),
        "training.csv": lambda: training.training(cells["training"], plan["cutoff"]),
        "trajectories.csv": lambda: training.trajectories(cells["training"], plan["cutoff"]),
        "baseline.csv": lambda: training.baseline(cells["baseline"]),
        "thresholds_measured.csv": lambda: measured.thresholds_measured(
            table("training"), table("baseline")
        ),
        "random_starts.csv": lambda: random_starts.outcomes(table("training")),
        "random_thresholds.csv": lambda: random_starts.half_way(table("training")),
    }
    if name == "thresholds.tex":
        content = "% Partial: some cells are pending.\n" * partial + text.latex(table("thresholds"))
    elif name == "pictures.json":
        content = cells["picture"].to_json(orient="records", double_precision=15)
    else:
        frame = builders[name]()
        content = (frame.assign(partial=True) if partial else frame).to_csv(index=False)
    write_text(folder / name, content)


def read(path: Path) -> pd.DataFrame:
    if path.suffix == ".json":
        return pd.read_json(path, precise_float=True, dtype=False)
    return pd.read_csv(path, float_precision="round_trip", low_memory=False)


def read_all(folder: Path, names: list[str]) -> dict[str, pd.DataFrame]:
    """The named tables of a study, by their stems."""
    return {Path(name).stem: read(folder / name) for name in names if not name.endswith(".tex")}
