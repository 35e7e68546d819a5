"""The kinds of figure."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

from attnphase.catalog.axes import AXES, axis_named
from attnphase.catalog.kinds import KINDS, OPTIMIZER, TASK, WIDE
from attnphase.catalog.tables import Condition, always

FORMS = ("png", "pdf", "csv")
STYLES = {"page": (7.0, 8.5), "column": (3.4, 8), "talk": (12.0, 15)}  # inches wide, and points
# A figure spans some of these, and is drawn once for each combination of the others.
FIGURE_AXES = tuple(a for a in AXES if a in KINDS["training"].axes and a not in ("seed", "init"))
HISTOGRAM_AXES = ("samples", "epochs", "unfreeze_epochs")
FINITE_D = tuple(a for a in FIGURE_AXES if a not in TASK and a != "alpha")
COMPARED = tuple(a for a in FIGURE_AXES if a not in ("alpha", "omega", "dim"))
FEW = 3

Count = Callable[[Mapping[str, Any]], int]  # from a config


def spelt_out(config: Mapping[str, Any], axes: Iterable[str]) -> list[str]:
    """With each of the parameters in the place of `parameters`."""
    names = (config[axis] if axis == "parameters" else [axis] for axis in axes)
    return list(dict.fromkeys(chain(*names)))


def chosen(config: Mapping[str, Any], axis: str) -> tuple[Any, ...]:
    return tuple(config["parameters"].get(axis) or axis_named(axis).chosen(config))


def swept(config: Mapping[str, Any], *axes: str) -> list[str]:
    return [axis for axis in spelt_out(config, axes) if len(chosen(config, axis)) > 1]


def few_over(*axes: str) -> Count:
    """A few if the study sweeps all these axes, and otherwise none."""
    return lambda config: FEW if len(swept(config, *axes)) == len(axes) else 0


def _transitions(config: Mapping[str, Any]) -> int:
    """Where a comparison sets the values of an axis side by side, one is enough for the detail."""
    return 1 if swept(config, *COMPARED, "dim") or not swept(config, "alpha") else FEW + 1


@dataclass(frozen=True)
class FigureKind:
    """`draw` names a function as `module:function`. Its docstring is the caption.

    It gets the tables, cut down to the figure, and exists where the study has those that it
    `needs`. With `compares` there is a figure for each of those axes that is swept, or with `pairs`
    for each two as well, and the function gets their names too. `figures: all` draws at `most` so
    many of a kind.
    """

    name: str
    draw: str
    spans: tuple[str, ...]
    needs: str
    wanted: Condition = always
    most: Count = lambda config: FEW
    compares: tuple[str, ...] = ()
    pairs: bool = False
    named: tuple[str, ...] = ()  # axes in its file name even where they have one value
    off_default: tuple[str, ...] = ()  # axes at whose default it has nothing to show
    axes: tuple[str, ...] = FIGURE_AXES


PLANE = ("alpha", "omega")
FOR_FAMILY = (
    FigureKind(
        "transition",
        "attnphase.figures.transition:transition",
        ("alpha",),
        "theory.csv",
        named=("omega",),
        most=_transitions,
    ),
    FigureKind(
        "loss_map", "attnphase.figures.maps:loss_map", PLANE, "training.csv", most=few_over(*PLANE)
    ),
    FigureKind(
        "error_map",
        "attnphase.figures.maps:error_map",
        PLANE,
        "training.csv",
        most=few_over(*PLANE),
    ),
    FigureKind(
        "phase_diagram",
        "attnphase.figures.phase_diagram:phase_diagram",
        (*PLANE, *FINITE_D),
        "theory.csv",
        most=few_over("omega"),
    ),
    FigureKind(
        "information",
        "attnphase.figures.bayes:information",
        (*PLANE, *FINITE_D),
        "bayes_thresholds.csv",
        most=few_over("omega"),
    ),
    FigureKind(
        "thresholds",
        "attnphase.figures.thresholds:thresholds",
        ("alpha", *FINITE_D),
        "theory.csv",
        compares=TASK,
        pairs=True,
    ),
    FigureKind(
        "members",
        "attnphase.figures.thresholds:members",
        FIGURE_AXES,
        "thresholds.csv",
        wanted=lambda config: bool(config["members"]),
    ),
    FigureKind(
        "comparison",
        "attnphase.figures.comparison:comparison",
        ("alpha",),
        "theory.csv",
        compares=COMPARED,
        most=few_over("alpha"),
    ),
    FigureKind(
        "best_ridge",
        "attnphase.figures.ridge:best_ridge",
        ("alpha", "ridge", *FINITE_D),
        "best_ridge.csv",
    ),
    FigureKind(
        "heads", "attnphase.figures.family:heads", ("alpha",), "heads.csv", off_default=("heads",)
    ),
    FigureKind(
        "agreement",
        "attnphase.figures.family:agreement",
        tuple(axis for axis in FIGURE_AXES if axis not in ("alpha", "dim", "method")),
        "theory_gaps.csv",
        most=lambda config: FEW if config["members"] else 0,
    ),
    FigureKind(
        "finite_size",
        "attnphase.figures.finite_size:finite_size",
        ("dim",),
        "training.csv",
        wanted=lambda config: len(config["dim"]) > 1,
    ),
    FigureKind(
        "random_starts",
        "attnphase.figures.dynamics:random_starts",
        PLANE,
        "random_starts.csv",
        most=few_over("alpha"),
    ),
    FigureKind(
        "random_gap",
        "attnphase.figures.dynamics:random_gap",
        (*PLANE, "dim", "method"),
        "random_starts.csv",
        most=few_over(*PLANE),
    ),
    FigureKind(
        "overlaps",
        "attnphase.figures.dynamics:overlaps",
        ("alpha",),
        "random_starts.csv",
        most=lambda config: 1,
    ),
    FigureKind(
        "trajectories", "attnphase.figures.dynamics:trajectories", ("alpha",), "trajectories.csv"
    ),
    FigureKind("learning_curves", "attnphase.figures.learning:learning_curves", (), "dynamics.csv"),
    FigureKind(
        "gap_map",
        "attnphase.figures.large_d:gap_map",
        PLANE,
        "theory_gaps.csv",
        most=few_over(*PLANE),
    ),
    FigureKind(
        "threshold_scaling",
        "attnphase.figures.large_d:threshold_scaling",
        ("alpha", "dim"),
        "threshold_limits.csv",
    ),
    FigureKind("escape", "attnphase.figures.large_d:escape", ("alpha", "dim"), "escape_times.csv"),
    FigureKind(
        "curvature",
        "attnphase.figures.large_d:curvature",
        ("alpha",),
        "training.csv",
        wanted=lambda config: config["curvature"],
    ),
    FigureKind("risk_plane", "attnphase.figures.pictures:risk_plane", ("alpha",), "pictures.json"),
    FigureKind("attention", "attnphase.figures.pictures:attention", (), "pictures.json"),
)
_ANY_MODEL = ("comparison", "finite_size", "overlaps", "trajectories", "learning_curves")
FOR_MODELS = (
    FigureKind(
        "transition",
        "attnphase.figures.branches:branches",
        ("alpha",),
        "theory.csv",
        most=_transitions,
    ),
    FigureKind(
        "phase_diagram",
        "attnphase.figures.branches:phases",
        ("alpha",),
        "transitions.csv",
        compares=TASK,
    ),
    *(x for x in FOR_FAMILY if x.name in _ANY_MODEL),
)
_WIDE = (*WIDE, "dim", *OPTIMIZER)
FOR_EXTENSIVE = (
    FigureKind(
        "along",
        "attnphase.figures.extensive:along",
        (),
        "theory.csv",
        compares=(*WIDE, "dim"),
        pairs=True,
        axes=_WIDE,
    ),
    FigureKind(
        "spectrum", "attnphase.figures.extensive:spectrum", ("alpha",), "theory.csv", axes=_WIDE
    ),
    FigureKind(
        "best_ridge",
        "attnphase.figures.extensive:best_ridge",
        ("alpha", "ridge"),
        "best_ridge.csv",
        axes=WIDE,
    ),
)
FOR_HISTOGRAM = (
    FigureKind(
        "histogram_attention",
        "attnphase.figures.histogram:attention",
        (),
        "histogram.csv",
        axes=HISTOGRAM_AXES,
    ),
    FigureKind(
        "histogram_curves",
        "attnphase.figures.histogram:curves",
        (),
        "histogram.csv",
        axes=HISTOGRAM_AXES,
    ),
    FigureKind(
        "histogram_unfreezing",
        "attnphase.figures.histogram:unfreezing",
        (),
        "histogram.csv",
        axes=HISTOGRAM_AXES,
    ),
    FigureKind(
        "histogram_score",
        "attnphase.figures.histogram:score",
        HISTOGRAM_AXES,
        "histogram.csv",
        axes=HISTOGRAM_AXES,
    ),
)
EVERY_FIGURE = (*FOR_FAMILY, *FOR_MODELS, *FOR_EXTENSIVE, *FOR_HISTOGRAM)
FIGURES = tuple(dict.fromkeys(kind.name for kind in EVERY_FIGURE))
