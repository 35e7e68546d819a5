"""Draw a study's figures. Each kind is one function, and its docstring is its caption."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

import pandas as pd
from matplotlib.text import Text

from attnphase.catalog.axes import axis_named
from attnphase.catalog.figures import FORMS
from attnphase.catalog.tables import TABLES
from attnphase.catalog.values import suggestion
from attnphase.errors import UNSETTLED, InputError
from attnphase.figures.curves import Tables
from attnphase.figures.labels import write_names
from attnphase.figures.numbers import numbers
from attnphase.figures.sheet import Sheet, picking, styled
from attnphase.figures.style import literal
from attnphase.files import atomic, write_text
from attnphase.study.figures import FigureEntry
from attnphase.tables.doubts import unsettled

TALLEST, NARROW = 5.9, 4.5  # inches: a figure as narrow as a column leaves room for its caption


class Layout(NamedTuple):
    """The names of the panels to keep, and the whole height in inches, if they are asked for."""

    panels: Sequence[str] = ()
    height: float | None = None


WHOLE = Layout()


def draw(entry: FigureEntry, tables: Tables, style: str, layout: Layout = WHOLE) -> Sheet:
    own = {name: _select(name, table, entry["where"]) for name, table in tables.items()}
    with styled(style), picking(layout.panels):
        figure: Sheet = resolve_name(entry["draw"])(own, *entry["compared"])
        # A setting stays on one line when the title wraps.
        parts = [part.replace(" ", "\N{NO-BREAK SPACE}") for part in entry["title"].split(", ")]
        remedy = f"\n{UNSETTLED}" if unsettled(own) and _marks_runs(figure) else ""
        figure.suptitle(literal(", ".join(parts)) + remedy, size="small", wrap=True)
        most = TALLEST if figure.get_figwidth() < NARROW else math.inf
        figure.set_figheight(layout.height or min(figure.get_figheight(), most))
        write_names(figure)
    return figure


def save(
    entry: FigureEntry, tables: Tables, style: str, folder: Path, layout: Layout = WHOLE
) -> Sheet:
    figure = draw(entry, tables, style, layout)
    for form in FORMS:
        with atomic(folder / f"{entry['name']}.{form}") as temporary:
            if form == "csv":
                numbers(figure).to_csv(temporary, index=False)
            else:
                with styled(style):  # and without a date, so that the same study has the same bytes
                    figure.savefig(temporary, format=form, metadata={"CreationDate": None})
                figure.set_layout_engine("none")  # the layout is done, and is the slow part
    return figure


def save_all(
    figures: Sequence[FigureEntry],
    tables: Tables,
    style: str,
    captions: Path,
    layout: Layout = WHOLE,
) -> None:
    """Write each figure beside `captions`, which lists them."""
    _remove_outdated(captions, {entry["name"] for entry in figures})
    listed = []
    for entry in figures:
        caption = " ".join(resolve_name(entry["draw"]).__doc__.split())
        listed.append({"name": entry["name"], "title": entry["title"], "caption": caption})
    # First, so that a figure is on the list even if a later one fails.
    write_text(captions, json.dumps(listed, indent=1))
    known = []
    for entry, item in zip(figures, listed, strict=True):
        figure = save(entry, tables, style, captions.parent, layout)
        item["caption"] = " ".join([item["caption"], *figure.explained])
        known += figure.panel_names
    write_text(captions, json.dumps(listed, indent=1))
    check_panels("figure_panels: this study's figures have", layout.panels, known)


def check_panels(whose: str, asked: Sequence[str], known: Sequence[str]) -> None:
    for name in asked:
        if name not in known:
            listed = (
                f"choose from {', '.join(dict.fromkeys(known))}" if known else "none has a name"
            )
            raise InputError(f"{whose} no panel {name}; {suggestion(name, known)}{listed}.")


def _marks_runs(figure: Sheet) -> bool:
    """Whether it shows a run that did not converge, among its numbers or in words."""
    recorded = [rows.converged for _, rows in figure.numbers if "converged" in rows]
    texts = [text.get_text() for text in figure.findobj(Text)]
    worded = any(words in x for x in texts for words in ("run did not converge", "not converged"))
    return worded or not all(flags.all() for flags in recorded)


def _select(name: str, table: pd.DataFrame, where: Mapping[str, str]) -> pd.DataFrame:
    renamed = next(record.renamed for file, record in TABLES.items() if Path(file).stem == name)
    for axis, text in where.items():
        # The α of a transition is its result.
        if (column := renamed.get(axis, axis)) in table and (name, axis) != (
            "transitions",
            "alpha",
        ):
            table = table[table[column] == axis_named(axis).columns(text)[axis]]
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
