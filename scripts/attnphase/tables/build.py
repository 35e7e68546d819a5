"""Building, writing and reading a table by its file name."""

from collections.abc import Iterable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pandas as pd

from attnphase.catalog.columns import LABEL
from attnphase.catalog.tables import table_for
from attnphase.files import write_text
from attnphase.study.plans import TablePlan
from attnphase.study.reading import read_table
from attnphase.tables.cells import read_cells
from attnphase.tables.labels import labelled


def build(name: str, plan: TablePlan, root: Path, folder: Path, partial: bool = False) -> None:
    """Write `folder/name` from the cells under `root` and from other tables in `folder`."""
    table = table_for(name, plan["grids"])
    sources: dict[str, Any] = read_all(folder, table.tables)
    if not name.endswith(".tex"):  # the labels are added again below
        sources = {k: x.drop(columns=LABEL, errors="ignore") for k, x in sources.items()}
    for kind in plan["grids"]:
        if kind in table.cells:
            sources[kind] = read_cells(root, kind, plan, partial, table.renamed)
    built = resolve_name(table.build)(**sources, **{k: plan["options"][k] for k in table.keys})
    if name.endswith(".tex"):
        content = f"% Partial: some cells are pending.\n{built}" if partial else built
    elif name.endswith(".json"):
        built = labelled(built, plan, table.renamed)
        content = built.to_json(orient="records", double_precision=15)
    else:
        built = labelled(built, plan, table.renamed)
        content = (built.assign(partial=True) if partial else built).to_csv(index=False)
    write_text(folder / name, content)


def read_all(folder: Path, names: Iterable[str]) -> dict[str, pd.DataFrame]:
    """The named tables of a study, by their stems."""
    return {
        Path(name).stem: read_table(folder / name) for name in names if not name.endswith(".tex")
    }
