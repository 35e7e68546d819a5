"""Building, writing and reading a table by its file name."""

from collections.abc import Iterable
from inspect import signature
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pandas as pd

from attnphase.files import write_text
from attnphase.model.description import Description
from attnphase.results.tables.cells import read_cells
from attnphase.results.tables.labels import labelled
from attnphase.study import migrations
from attnphase.study.catalog.columns import LABEL, RENAMED
from attnphase.study.catalog.kinds import KINDS
from attnphase.study.plans import TablePlan
from attnphase.study.reading import read_table


def build(name: str, plan: TablePlan, root: Path, folder: Path, partial: bool = False) -> None:
    """Write `folder/name` from the cells under `root` and from other tables in `folder`."""
    function, renamed = resolve_name(plan["build"]), RENAMED.get(Path(name).stem, {})
    given: dict[str, Any] = read_all(folder, [x for x in plan["sources"] if x not in KINDS])
    if not name.endswith(".tex"):  # the labels are added again below
        given = {k: x.drop(columns=LABEL, errors="ignore") for k, x in given.items()}
    given |= {x: read_cells(root, x, plan, partial, renamed) for x in plan["sources"] if x in KINDS}
    others = plan["options"] | {"model": Description(**plan["model"]), "files": plan["files"]}
    built = function(
        **given, **{k: others[k] for k in signature(function).parameters if k in others}
    )
    if name.endswith(".tex"):
        content = f"% Partial: some cells are pending.\n{built}" if partial else built
    elif name.endswith(".json"):
        content = labelled(built, plan, renamed).to_json(orient="records", double_precision=15)
    else:
        built = labelled(built, plan, renamed)
        content = (built.assign(partial=True) if partial else built).to_csv(index=False)
    write_text(folder / name, content)


def read_all(folder: Path, names: Iterable[str]) -> dict[str, pd.DataFrame]:
    """The named tables of a study, by their stems."""
    paths = [folder / name for name in names if not name.endswith(".tex")]
    return {path.stem: migrations.table(path.stem, read_table(path)) for path in paths}
