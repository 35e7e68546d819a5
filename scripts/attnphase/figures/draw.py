"""Draw a study's figures. Each kind is one function, and its docstring is its caption."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name

import pandas as pd
from matplotlib.figure import Figure

from attnphase.catalog.axes import AXES
from attnphase.catalog.figures import FIGURES
from attnphase.figures.curves import Tables
from attnphase.figures.style import use_theme
from attnphase.files import atomic, write_text
from attnphase.study.outputs import FigureEntry

FORMS = ("png", "pdf")


def draw(entry: FigureEntry, tables: Tables) -> Figure:
    own = {name: _select(table, entry["where"]) for name, table in tables.items()}
    function = resolve_name(FIGURES[entry["kind"]].draw)
    figure = function(own, entry["compared"]) if entry["compared"] else function(own)
    figure.suptitle(entry["title"], size="medium", parse_math=False, wrap=True)
    return figure


def draw_all(figures: Sequence[FigureEntry], tables: Tables, captions: Path) -> None:
    """Write each figure as PNG and PDF beside `captions`, which lists them."""
    use_theme()
    _remove_outdated(captions, {entry["name"] for entry in figures})
    listed = []
    for entry in figures:
        caption = " ".join(resolve_name(FIGURES[entry["kind"]].draw).__doc__.split())
        listed.append({"name": entry["name"], "title": entry["title"], "caption": caption})
    # First, so that a figure is on the list even if a later one fails.
    write_text(captions, json.dumps(listed, indent=1))
    for entry in figures:
        figure = draw(entry, tables)
        for form in FORMS:
            with atomic(captions.with_name(f"{entry['name']}.{form}")) as temporary:
                figure.savefig(temporary, format=form, dpi=170)
            figure.set_layout_engine("none")  # the layout is done, and is the slow part


def _select(table: pd.DataFrame, where: Mapping[str, str]) -> pd.DataFrame:
    for axis, text in where.items():
        if axis in table:
            table = table[table[axis] == AXES[axis].columns(text)[axis]]
    return table


def _remove_outdated(captions: Path, names: set[str]) -> None:
    """Figures of an earlier config would pass for this one's. Only listed ones are removed."""
    try:
        earlier = {entry["name"] for entry in json.loads(captions.read_bytes())}
    except (FileNotFoundError, ValueError):
        return
    for form in FORMS:
        for path in captions.parent.glob(f"*.{form}"):
            if path.stem in earlier - names:
                path.unlink()
