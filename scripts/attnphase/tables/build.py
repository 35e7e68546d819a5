"""Building, writing and reading a table by its file name."""

from collections.abc import Iterable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pandas as pd

from attnphase.catalog.tables import table_for
from attnphase.files import read_table, write_text
from attnphase.study.plans import TablePlan
from attnphase.tables.cells import read_cells


def build(name: str, plan: TablePlan, root: Path, folder: Path, partial: bool = False) -> None:
    """Write `folder/name` from the cells under `root` and from other tables in `folder`."""
    table = table_for(name, plan["grids"])
    sources: dict[str, Any] = read_all(folder, table.tables)
    for kind in plan["grids"]:
        if kind in table.cells:
            sources[kind] = read_cells(root, kind, plan, partial, table.renamed)
    built = resolve_name(table.build)(**sources, **{k: plan["options"][k] for k in table.keys})
    if name.endswith(".tex"):
        content = f"% Partial: some cells are pending.\n{built}" if partial else built
    elif name.endswith(".json"):
        content = built.to_json(orient="records", double_precision=15)
    else:
        content = (built.assign(partial=True) if partial else built).to_csv(index=False)
    write_text(folder / name, content)


def read_all(folder: Path, names: Iterable[str]) -> dict[str, pd.DataFrame]:
    """The named tables of a study, by their stems."""
    return {
        Path(name).stem: read_table(folder / name) for name in names if not name.endswith(".tex")
    }
