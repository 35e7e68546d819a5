"""What a study has stored."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attnphase.errors import InputError
from attnphase.files import WORKFLOW
from attnphase.pinned import pinned
from attnphase.study import figures, grids
from attnphase.study.catalog.tables import TABLES
from attnphase.study.cells import paths
from attnphase.study.config.schema import KEYS, canonical, plain
from attnphase.study.saved import Saved

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from attnphase.models.histogram.transformer import Transformer


def load_study(folder: str | Path) -> dict[str, "pd.DataFrame"]:
    """The tables in a study's folder, such as results/default, by name: `theory`, `training`, …

    It warns if some were made with other settings than the study's saved config.
    """
    from attnphase.results.tables.build import read_all

    folder = Path(folder).expanduser()
    found = [table for table in TABLES if Path(folder, table).is_file()]
    if not found:
        raise InputError(
            f"{folder} holds no tables. Give a study's folder, such as results/default."
        )
    if Path(folder, "config.yaml").is_file():
        try:
            warning = Saved.open(folder).mix()
        except InputError as error:  # the tables are still worth opening
            warning = f"The tables in {folder} cannot be checked against its config.yaml: {error}"
        if warning:
            warnings.warn(warning, stacklevel=2)
    return read_all(Path(folder), found)


def figure(
    folder: str | Path,
    name: str,
    figure_style: str | None = None,
    panels: Sequence[str] | None = None,
    height: float | None = None,
) -> "Figure":
    """A study's figure as a matplotlib object, drawn from its tables.

    `name` is that of its file, and may be any figure that the tables allow. `panels` names those
    to keep, such as ["test_error"], and `height` is in inches. What is not given is the config's.
    """
    from attnphase.results.figures.draw import Arrangement, check_panels, draw
    from attnphase.results.tables.cells import Tables
    from attnphase.results.tables.theory import last_transitions
    from attnphase.study.catalog.figures import FORMS

    folder = Path(folder).expanduser()
    config = Saved.open(folder).config
    tables = Tables(load_study(folder), config.description)
    if "transitions" in tables:
        tables.setdefault("thresholds", last_transitions(tables["transitions"]))
    stem, _, form = name.rpartition(".")
    name = stem if form in FORMS else name
    if (entry := figures.named(config, name)) is None:
        raise InputError(figures.unknown(config, name))
    style = _parsed("figure_style", figure_style or config["figure_style"])
    if (beside := folder.absolute().parents[1] / style).is_file():
        style = str(beside)  # a config names it from the project's folder
    picked = config["figure_panels"] if panels is None else _parsed("figure_panels", plain(panels))
    inches = config["figure_height"] if height is None else _parsed("figure_height", plain(height))
    try:
        drawn = draw(entry, tables, style, Arrangement(picked, inches))
    except KeyError as error:
        if f"{error.args[0]}.csv" not in TABLES and f"{error.args[0]}.json" not in TABLES:
            raise
        raise InputError(f"{folder} lacks the table {error}. Run the whole study.") from None
    check_panels(f"{name} has", () if panels is None else picked, drawn.panel_names)
    return drawn


def load_histogram(
    folder: str | Path, solution: str, seed: int = 0, unfrozen: bool = False, **settings: Any
) -> "Transformer":
    """A transformer that a study of the histogram task trained, before or after its unfreezing.

    Give `samples`, `epochs` or `unfreeze_epochs` where the study has several.
    """
    import torch

    from attnphase.models.histogram.transformer import Transformer

    folder = Path(folder).expanduser()
    study = Saved.open(folder)
    if "histogram" not in grids.kinds(study.config):
        raise InputError(f"{folder} is not a study with experiment: histogram.")
    asked = canonical([("solution", solution), *settings.items()])
    wanted = {key: _parsed(key, x)[0] for key, x in asked.items()} | {"seed": seed}
    found = []
    for path in grids.cells(study.config, "histogram", study.code):
        if wanted.items() <= paths.settings(paths.parse("histogram", f"/{path}")[1]).items():
            found.append(folder.absolute().parent / "cells" / path)
    if len(found) != 1:
        mend = "Give samples or epochs too." if found else "See its histogram.csv."
        raise InputError(f"{folder} has {len(found)} runs with {wanted}. {mend}")
    if not (file := found[0].with_suffix(".pt")).is_file():
        raise InputError(f"{file} is missing. Delete {found[0].name} beside it, and run the study.")
    with pinned():
        model = Transformer("free" if unfrozen else str(wanted["solution"]))
    model.load_state_dict(
        torch.load(file, weights_only=True)["unfrozen" if unfrozen else "trained"]
    )
    return model


def snakefile() -> str:
    """The path of the workflow's Snakefile, for `include:` or `module`."""
    return str(WORKFLOW / "Snakefile")


def _parsed(key: str, value: Any) -> Any:
    if key not in KEYS:
        raise InputError(f"{key} is no key; see docs/config.md.")
    try:
        return KEYS[key].parser.parse(value)
    except ValueError as error:
        raise InputError(f"{key} = {value!r}: {error}") from None
