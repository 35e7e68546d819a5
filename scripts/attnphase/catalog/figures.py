"""The kinds of figure."""

from dataclasses import dataclass

from attnphase.catalog.axes import AXES
from attnphase.catalog.kinds import KINDS
from attnphase.catalog.tables import (
    Condition,
    always,
    escapes,
    gaps,
    random_starts,
    threshold_scaling,
)

# A figure spans some of these, and is drawn once for each combination of the others.
FIGURE_AXES = tuple(a for a in AXES if a in KINDS["training"].axes and a not in ("seed", "init"))


@dataclass(frozen=True)
class FigureKind:
    """`draw` names a function as `module:function`. Its docstring is the caption.

    It gets the tables, cut down to the figure. With `compares` there is a figure for each of those
    axes that is swept, and the function gets the axis's name too.
    """

    name: str
    draw: str
    spans: tuple[str, ...]
    wanted: Condition = always
    compares: tuple[str, ...] = ()
    named: tuple[str, ...] = ()  # axes in its file name even where they have one value


_DECLARED = [
    FigureKind(
        "transition", "attnphase.figures.transition:transition", ("alpha",), named=("omega",)
    ),
    FigureKind("loss_map", "attnphase.figures.maps:loss_map", ("alpha", "omega")),
    FigureKind("error_map", "attnphase.figures.maps:error_map", ("alpha", "omega")),
    FigureKind(
        "phase_diagram",
        "attnphase.figures.phase_diagram:phase_diagram",
        tuple(a for a in FIGURE_AXES if a not in KINDS["threshold"].axes or a == "omega"),
    ),
    FigureKind(
        "comparison",
        "attnphase.figures.comparison:comparison",
        ("alpha",),
        compares=tuple(a for a in FIGURE_AXES if a not in ("alpha", "omega", "dim")),
    ),
    FigureKind(
        "finite_size",
        "attnphase.figures.finite_size:finite_size",
        ("dim",),
        wanted=lambda config: len(config["dim"]) > 1,
    ),
    FigureKind(
        "random_starts",
        "attnphase.figures.dynamics:random_starts",
        ("alpha", "omega"),
        wanted=random_starts,
    ),
    FigureKind(
        "random_gap",
        "attnphase.figures.dynamics:random_gap",
        ("alpha", "omega", "dim", "method"),
        wanted=random_starts,
    ),
    FigureKind(
        "trajectories",
        "attnphase.figures.dynamics:trajectories",
        ("alpha",),
        wanted=lambda config: config["trajectory"],
    ),
    FigureKind("gap_map", "attnphase.figures.large_d:gap_map", ("alpha", "omega"), wanted=gaps),
    FigureKind(
        "threshold_scaling",
        "attnphase.figures.large_d:threshold_scaling",
        ("alpha", "dim"),
        wanted=threshold_scaling,
    ),
    FigureKind("escape", "attnphase.figures.large_d:escape", ("alpha", "dim"), wanted=escapes),
    FigureKind(
        "curvature",
        "attnphase.figures.large_d:curvature",
        ("alpha",),
        wanted=lambda config: config["curvature"],
    ),
    FigureKind(
        "risk_plane",
        "attnphase.figures.pictures:risk_plane",
        ("alpha",),
        wanted=lambda config: config["pictures"],
    ),
    FigureKind(
        "attention",
        "attnphase.figures.pictures:attention",
        (),
        wanted=lambda config: config["pictures"],
    ),
]
FIGURES = {figure.name: figure for figure in _DECLARED}
