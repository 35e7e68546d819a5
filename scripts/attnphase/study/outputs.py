"""The tables that a study has."""

from attnphase.catalog.experiments import experiment_of
from attnphase.catalog.figures import FIGURES
from attnphase.catalog.tables import table_for
from attnphase.cells.revisions import Code
from attnphase.config.schema import Config
from attnphase.study import grids


def as_targets(config: Config) -> Config:
    """The study with the tables that it makes only when they, or a figure, are asked for."""
    return config.replaced(figures=(*config["figures"], *FIGURES), as_targets=True)


def tables(config: Config, code: Code | None = None) -> list[str]:
    """Those that it wants, and has the cells for."""
    kinds, found = grids.kinds(config, code), list[str]()
    for name in experiment_of(config).tables:
        table = table_for(name, kinds)
        sourced = set(table.tables) <= set(found) and set(table.cells[:1]) <= set(kinds)
        if sourced and table.wanted(config):
            found.append(name)
    return found
