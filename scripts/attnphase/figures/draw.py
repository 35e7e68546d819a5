"""Draw a study's figures. Each kind is one function, and its docstring is its caption."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from attnphase.figures import (
    comparison,
    dynamics,
    finite_size,
    maps,
    phase_diagram,
    pictures,
    transition,
)
from attnphase.figures.curves import Tables
from attnphase.figures.style import use_theme
from attnphase.files import atomic, write_text
from attnphase.tables.cells import columns_for
from attnphase.tables.text import SYMBOLS, short

KINDS: dict[str, Callable[[Tables], Figure]] = {
    "transition": transition.transition,
    "loss_map": maps.loss_map,
    "error_map": maps.error_map,
    "phase_diagram": phase_diagram.phase_diagram,
    "comparison": comparison.comparison,
    "finite_size": finite_size.finite_size,
    "random_starts": dynamics.random_starts,
    "random_gap": dynamics.random_gap,
    "trajectories": dynamics.trajectories,
    "risk_plane": pictures.risk_plane,
    "attention": pictures.attention,
}


def draw_all(figures: Sequence[Mapping[str, Any]], tables: Tables, captions: Path) -> None:
    """Write each figure as PNG and PDF beside `captions`, which lists them."""
    use_theme()
    listed = []
    for entry in figures:
        where = {axis: columns_for(axis, text)[axis] for axis, text in entry["where"].items()}
        draw = KINDS[entry["kind"]]
        figure = draw({name: _select(table, where) for name, table in tables.items()})
        title = _title(where, tables["training"])
        figure.suptitle(title, size="medium")
        if entry["kind"] != "attention":
            for ax in figure.axes:
                if ax.get_label() != "<colorbar>":
                    sns.despine(ax=ax)
        for form in ("png", "pdf"):
            with atomic(captions.with_name(f"{entry['name']}.{form}")) as temporary:
                figure.savefig(temporary, format=form, dpi=170)
            figure.set_layout_engine("none")  # the layout is done, and is the slow part
        listed.append(
            {"name": entry["name"], "title": title, "caption": " ".join(str(draw.__doc__).split())}
        )
    _remove_outdated(captions.parent, {entry["name"] for entry in figures})
    write_text(captions, json.dumps(listed, indent=1))


def _select(table: pd.DataFrame, where: Mapping[str, Any]) -> pd.DataFrame:
    for axis, value in where.items():
        if axis in table:
            table = table[table[axis] == value]
    return table


def _title(where: Mapping[str, Any], training: pd.DataFrame) -> str:
    """The values that a figure holds fixed; the less usual axes only if they vary or are not 1."""
    parts = []
    for axis, value in where.items():
        if axis == "mixing":
            if training.mixing.nunique() > 1 or value != "[[0.6, 0.4], [0.4, 0.6]]":
                parts.append(f"A = {value}" if len(value) < 40 else f"L = {len(json.loads(value))}")
        elif axis == "method":
            parts.append(short(value))
        elif not axis.endswith("rank") or value > 1:
            parts.append(f"{SYMBOLS[axis][0]} = {value:g}")
    return ", ".join(parts)


def _remove_outdated(folder: Path, names: set[str]) -> None:
    """Figures of an earlier config would pass for this one's. Other files are left alone."""
    for path in [*folder.glob("*.png"), *folder.glob("*.pdf")]:
        ours = path.stem in KINDS or (path.stem.startswith(tuple(KINDS)) and "=" in path.stem)
        if ours and path.stem not in names:
            path.unlink()
