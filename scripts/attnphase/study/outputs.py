"""The tables that a study has."""

from attnphase.catalog.figures import FIGURES
from attnphase.catalog.tables import TABLES
from attnphase.cells.revisions import Code
from attnphase.config.schema import Config
from attnphase.study import grids


def as_targets(config: Config) -> Config:
    """The study with the tables that only a figure which it does not draw would need."""
    return config.replaced(figures=(*config["figures"], *FIGURES))


def tables(config: Config, code: Code | None = None) -> list[str]:
    """Those that it wants, and has the cells for."""
    kinds, found = grids.kinds(config, code), list[str]()
    for name, table in TABLES.items():
        sourced = set(table.tables) <= set(found) and set(table.cells[:1]) <= set(kinds)
        if sourced and table.wanted(config):
            found.append(name)
    return found
