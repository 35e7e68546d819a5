"""The experiments: what a study of each has, and where its text comes from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from attnphase.catalog.axes import AXES
from attnphase.catalog.figures import (
    FOR_EXTENSIVE,
    FOR_FAMILY,
    FOR_HISTOGRAM,
    FOR_MODELS,
    FigureKind,
)
from attnphase.catalog.keys import Section
from attnphase.catalog.kinds import KINDS
from attnphase.catalog.optimizers import OPTIMIZERS
from attnphase.catalog.tables import TABLES, Condition
from attnphase.inputs import models

SOLVABLE = "solvable"


@dataclass(frozen=True)
class Experiment:
    """`name` is a value of the key `experiment`, and `called` how a message refers to it.

    It takes the keys of its `axes`, its other `keys`, and those that every study has. `text` names
    a module beside the report's template of that name. It has the functions `answer`, `parts` and
    `summary`, and in `LEADING` the kinds of figure that may open the report.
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
    defaults: Mapping[str, Any] = field(default_factory=dict)  # in the place of a key's own
    optimizers: tuple[str, ...] = tuple(OPTIMIZERS)

    def axes_of(self, kind: str) -> tuple[str, ...]:
        return tuple(axis for axis in KINDS[kind].axes if axis in self.axes)


_COUNTING = [name for name, axis in AXES.items() if axis.section is Section.HISTOGRAM]
_WIDTHS = [name for name, axis in AXES.items() if axis.section is Section.EXTENSIVE]
_TRAINING = [name for name, axis in AXES.items() if axis.section is Section.TRAINING]
MODEL = Experiment(
    SOLVABLE,
    "another model",
    axes=("model", "parameters", "alpha", "ridge", "branch", "alpha_max", "effort", *_TRAINING),
    keys=("cutoff", "trajectory", "dynamics", "bayes", "curvature"),
    kinds=("theory", "training", "transition", "curve", "tuning", "dynamics", "escape", "bayes"),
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
EXTENSIVE = Experiment(
    "extensive",
    "experiment: extensive",
    axes=KINDS["extensive_training"].axes,
    keys=("bayes",),
    kinds=("extensive_theory", "extensive_training", "extensive_bayes"),
    tables=("theory.csv", "training.csv", "spectra.csv", "bayes.csv", "best_ridge.csv"),
    figures=FOR_EXTENSIVE,
    text="attnphase.report.extensive",
    needs_torch=False,
    defaults={"optimizer": "lbfgs"},
    optimizers=("flow", "gd", "adam", "lbfgs", "sgd"),
)
FAMILY = Experiment(
    SOLVABLE,
    f"model: {models.BUILT_IN}",
    axes=tuple(name for name in AXES if name not in ("model", *_COUNTING, *_WIDTHS)),
    keys=("boundaries", "cutoff", "trajectory", "dynamics", "bayes", "curvature", "pictures"),
    kinds=tuple(kind for kind in KINDS if kind not in (*HISTOGRAM.kinds, *EXTENSIVE.kinds)),
    tables=tuple(name for name in TABLES if name not in (*HISTOGRAM.tables, "spectra.csv")),
    figures=FOR_FAMILY,
    text="attnphase.report.family",
    chosen=lambda config: config["model"] == (models.BUILT_IN,),
    needs_torch=False,
)
EXPERIMENTS = FAMILY, MODEL, HISTOGRAM, EXTENSIVE


def experiment_of(config: Mapping[str, Any]) -> Experiment:
    return next(x for x in EXPERIMENTS if x.name == config["experiment"] and x.chosen(config))


def axes_of(config: Mapping[str, Any], kind: str) -> tuple[str, ...]:
    """A study has the rules of other experiments too, and asks nothing of them."""
    owners = [x for x in (experiment_of(config), *EXPERIMENTS) if kind in x.kinds]
    return owners[0].axes_of(kind)
