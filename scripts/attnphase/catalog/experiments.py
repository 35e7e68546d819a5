"""The experiments: what a study of each has, and where its text comes from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from attnphase.catalog.axes import AXES
from attnphase.catalog.figures import FOR_FAMILY, FOR_HISTOGRAM, FOR_MODELS, FigureKind
from attnphase.catalog.keys import Section
from attnphase.catalog.kinds import KINDS
from attnphase.catalog.tables import TABLES, Condition
from attnphase.inputs import models

SOLVABLE = "solvable"


@dataclass(frozen=True)
class Experiment:
    """`name` is a value of the key `experiment`, and `called` how a message refers to it.

    It takes the keys of its `axes`, its other `keys`, and those that every study has. `text` names
    a module with the functions `parts` and `summary`, beside the report's template of that name.
    """

    name: str
    called: str
    axes: tuple[str, ...]
    keys: tuple[str, ...]
    kinds: tuple[str, ...]
    tables: tuple[str, ...]
    figures: tuple[FigureKind, ...]
    text: str
    chosen: Condition = lambda config: True
    needs_torch: bool = True

    def axes_of(self, kind: str) -> tuple[str, ...]:
        return tuple(axis for axis in KINDS[kind].axes if axis in self.axes)


_COUNTING = [name for name, axis in AXES.items() if axis.section is Section.HISTOGRAM]
_TRAINING = [name for name, axis in AXES.items() if axis.section is Section.TRAINING]
FAMILY = Experiment(
    SOLVABLE,
    f"model: {models.BUILT_IN}",
    axes=tuple(name for name in AXES if name not in ("model", *_COUNTING)),
    keys=("boundaries", "cutoff", "trajectory", "dynamics", "bayes", "curvature", "pictures"),
    kinds=tuple(kind for kind in KINDS if kind != "histogram"),
    tables=tuple(name for name in TABLES if not name.startswith("histogram")),
    figures=FOR_FAMILY,
    text="attnphase.report.family",
    chosen=lambda config: config["model"] == (models.BUILT_IN,),
    needs_torch=False,
)
MODEL = Experiment(
    SOLVABLE,
    "another model",
    axes=("model", "parameters", "alpha", "ridge", "branch", "alpha_max", "effort", *_TRAINING),
    keys=("cutoff", "trajectory", "dynamics", "bayes", "curvature"),
    kinds=("theory", "training", "transition", "curve", "dynamics", "escape", "bayes"),
    tables=(
        *("theory.csv", "training.csv", "transitions.csv", "theory_curves.csv", "best_ridge.csv"),
        *("random_starts.csv", "trajectories.csv", "theory_gaps.csv"),
        *("dynamics.csv", "best_time.csv", "escape_theory.csv"),
        *("bayes.csv", "bayes_curves.csv", "bayes_thresholds.csv"),
    ),
    figures=FOR_MODELS,
    text="attnphase.report.model",
)
HISTOGRAM = Experiment(
    "histogram",
    "experiment: histogram",
    axes=("seed", *_COUNTING),
    keys=(),
    kinds=("histogram",),
    tables=tuple(name for name in TABLES if name.startswith("histogram")),
    figures=FOR_HISTOGRAM,
    text="attnphase.report.histogram",
)
EXPERIMENTS = FAMILY, MODEL, HISTOGRAM


def experiment_of(config: Mapping[str, Any]) -> Experiment:
    return next(x for x in EXPERIMENTS if x.name == config["experiment"] and x.chosen(config))


def axes_of(config: Mapping[str, Any], kind: str) -> tuple[str, ...]:
    """A study has the rules of other experiments too, and asks nothing of them."""
    owners = [x for x in (experiment_of(config), *EXPERIMENTS) if kind in x.kinds]
    return owners[0].axes_of(kind)
