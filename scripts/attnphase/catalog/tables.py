"""The tables of a study, each after those that it is made from."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from attnphase.inputs import models

Condition = Callable[[Mapping[str, Any]], bool]  # on a config


def always(config: Mapping[str, Any]) -> bool:
    return True


def transitions(config: Mapping[str, Any]) -> bool:
    """The family has its thresholds instead, and this table only as a target."""
    return config["model"] != (models.BUILT_IN,) or "as_targets" in config


def random_starts(config: Mapping[str, Any]) -> bool:
    return "random" in config["init"]


def heads(config: Mapping[str, Any]) -> bool:
    return max(config["heads"]) > 1


def ridges(config: Mapping[str, Any]) -> bool:
    return len(config["ridge"]) > 1


def gaps(config: Mapping[str, Any]) -> bool:
    """Only at large d do the gaps to the theory stand out from those of finite size.

    A new model or member is checked against its theory at any d.
    """
    is_new = config["model"] != (models.BUILT_IN,)
    asked = {"gap_map", "agreement"} & set(config["figures"])
    return "lazy" in config["sampling"] or bool(asked or config["members"]) or is_new


def threshold_scaling(config: Mapping[str, Any]) -> bool:
    both = {"positional", "semantic"} <= set(config["init"])
    return both and len(config["dim"]) > 2 and len(config["alpha"]) > 1


def escapes(config: Mapping[str, Any]) -> bool:
    return random_starts(config) and config["trajectory"] and len(config["dim"]) > 1


def dynamics(config: Mapping[str, Any]) -> bool:
    return config["dynamics"] or "learning_curves" in config["figures"]


def predicted_escapes(config: Mapping[str, Any]) -> bool:
    return (config["dynamics"] and escapes(config)) or "as_targets" in config


def bayes(config: Mapping[str, Any]) -> bool:
    return config["bayes"] or "information" in config["figures"]


def curvature(config: Mapping[str, Any]) -> bool:
    return config["curvature"] and "positional" in config["init"]


@dataclass(frozen=True)
class Table:
    """`build` names a function as `module:function`.

    It gets, by their names, a DataFrame for each of the `cells` that the study has and for each of
    the other `tables`, and the values of the config's `keys`.
    """

    name: str
    build: str
    cells: tuple[str, ...] = ()
    tables: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    wanted: Condition = always
    renamed: Mapping[str, str] = field(default_factory=dict)  # an axis whose name a column has


_DECLARED = [
    Table("theory.csv", "attnphase.tables.theory:fixed_points", cells=("theory",)),
    Table("training.csv", "attnphase.tables.training:runs", cells=("training",), keys=("cutoff",)),
    Table("baseline.csv", "attnphase.tables.training:fits", cells=("baseline",)),
    Table(
        "thresholds.csv",
        "attnphase.tables.theory:thresholds",
        cells=("threshold", "boundary", "stability", "limit"),
    ),
    Table("transitions.csv", "attnphase.tables.theory:transitions", cells=("transition",)),
    Table(
        "thresholds_measured.csv",
        "attnphase.tables.measured:thresholds_measured",
        tables=("training.csv", "baseline.csv"),
    ),
    Table("thresholds.tex", "attnphase.tables.text:latex", tables=("thresholds.csv",)),
    Table("theory_scan.csv", "attnphase.tables.theory:scan", cells=("threshold",)),
    Table("theory_curves.csv", "attnphase.tables.theory:curves", cells=("curve",)),
    Table(
        "best_ridge.csv",
        "attnphase.tables.ridge:best_ridge",
        cells=("tuning",),
        tables=("theory.csv",),
        wanted=ridges,
    ),
    Table(
        "best_ridge_thresholds.csv",
        "attnphase.tables.ridge:tuned_thresholds",
        tables=("best_ridge.csv", "thresholds.csv"),
        wanted=ridges,
    ),
    Table(
        "heads.csv",
        "attnphase.tables.heads:arrangements",
        tables=("training.csv",),
        wanted=heads,
    ),
    Table(
        "random_starts.csv",
        "attnphase.tables.random_starts:outcomes",
        tables=("training.csv",),
        wanted=random_starts,
    ),
    Table(
        "random_thresholds.csv",
        "attnphase.tables.random_starts:half_way",
        tables=("training.csv",),
        wanted=random_starts,
    ),
    Table(
        "trajectories.csv",
        "attnphase.tables.training:trajectories",
        cells=("training",),
        keys=("cutoff",),
        wanted=lambda config: config["trajectory"],
    ),
    Table("dynamics.csv", "attnphase.tables.dynamics:curves", cells=("dynamics",)),
    Table("best_time.csv", "attnphase.tables.dynamics:best_time", tables=("dynamics.csv",)),
    Table("escape_theory.csv", "attnphase.tables.dynamics:escapes", cells=("escape",)),
    Table("bayes.csv", "attnphase.tables.bayes:points", cells=("bayes",), keys=("alpha",)),
    Table("bayes_curves.csv", "attnphase.tables.bayes:curves", cells=("bayes",), keys=("alpha",)),
    Table("bayes_thresholds.csv", "attnphase.tables.bayes:thresholds", cells=("bayes",)),
    Table(
        "theory_gaps.csv",
        "attnphase.tables.gaps:theory_gaps",
        tables=("training.csv", "theory.csv"),
        wanted=gaps,
    ),
    Table(
        "saddles.csv",
        "attnphase.tables.gaps:saddles",
        tables=("training.csv",),
        keys=("cutoff",),
        wanted=curvature,
    ),
    Table(
        "threshold_limits.csv",
        "attnphase.tables.scaling:threshold_limits",
        tables=("thresholds_measured.csv",),
        wanted=threshold_scaling,
    ),
    Table(
        "escape_times.csv",
        "attnphase.tables.scaling:escape_times",
        tables=("trajectories.csv",),
        wanted=escapes,
    ),
    Table(
        "escape_growth.csv",
        "attnphase.tables.scaling:escape_growth",
        tables=("escape_times.csv",),
        wanted=escapes,
    ),
    Table(
        "pictures.json",
        "attnphase.tables.training:pictures",
        cells=("picture",),
        keys=("cutoff",),
        wanted=lambda config: config["pictures"],
        renamed={"attention": "student_attention"},
    ),
    Table("theory.csv", "attnphase.tables.extensive:fixed_points", cells=("extensive_theory",)),
    Table("training.csv", "attnphase.tables.extensive:runs", cells=("extensive_training",)),
    Table("spectra.csv", "attnphase.tables.extensive:spectra", cells=("extensive_training",)),
    Table("bayes.csv", "attnphase.tables.extensive:optima", cells=("extensive_bayes",)),
    # Without `tuning` cells, as in an older study too, it interpolates.
    Table(
        "best_ridge.csv", "attnphase.tables.ridge:best_ridge", tables=("theory.csv",), wanted=ridges
    ),
    Table("histogram.csv", "attnphase.tables.histogram:runs", cells=("histogram",)),
    Table("histogram_curves.csv", "attnphase.tables.histogram:curves", cells=("histogram",)),
    Table("histogram_attention.json", "attnphase.tables.histogram:matrices", cells=("histogram",)),
    Table("histogram_summary.csv", "attnphase.tables.histogram:summary", tables=("histogram.csv",)),
]


def table_for(name: str, kinds: Collection[str] = ()) -> Table:
    """Experiments may make tables of one name, each from its own kinds of cell."""
    named = [table for table in _DECLARED if table.name == name]
    return next((table for table in named if set(table.cells[:1]) <= set(kinds)), named[0])


TABLES = {table.name: table_for(table.name) for table in _DECLARED}
