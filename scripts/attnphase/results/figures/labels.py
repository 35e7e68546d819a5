"""Names written beside their lines, each where it covers the least."""

from itertools import product
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.lines import Line2D
from matplotlib.text import Text

from attnphase.model.arrays import Array
from attnphase.results.figures.sheet import Sheet

GAP, NEAR = 3.0, 7.0  # points: from a name to its line, and to another that it could pass for
ANCHORS = 30  # places along a line that are tried
MARKER, FORBIDDEN = 6, 1000  # costs, against 1 for each point of a line's length that is covered
BACKING = {"facecolor": "white", "alpha": 0.75, "pad": 1, "lw": 0}  # on tiles, which may be dark
SIDES = [side for side in product((1, 0, -1), repeat=2) if any(side)]


def name_line(line: Line2D, text: str) -> None:
    """Once in a panel. `write_names` finds its place when the panels have theirs."""
    named = cast(Sheet, line.figure).named_lines
    if not any(other.axes is line.axes and said == text for other, said in named):
        named.append((line, text))


def write_names(figure: Sheet) -> None:
    """It also breaks the label of an axis that is longer than its panel is high."""
    if (engine := figure.get_layout_engine()) is None:
        return
    engine.execute(figure)
    for ax in figure.axes:
        if ax.yaxis.label.get_window_extent().height > ax.bbox.height:
            _in_two_lines(ax.yaxis.label)
            engine.execute(figure)
    for ax in figure.axes:
        taken: list[Array] = []
        for line, text in figure.named_lines:
            if line.axes is ax:
                _write(ax, line, text, taken)


def _in_two_lines(label: Text) -> None:
    text = label.get_text()
    spaces = [k for k, x in enumerate(text) if x == " " and text.count("$", 0, k) % 2 == 0]
    if spaces and "\n" not in text:
        k = min(spaces, key=lambda k: abs(k - len(text) / 2) - 6 * (text[k - 1] in ",:"))
        label.set_text(f"{text[:k]}\n{text[k + 1 :]}")


def _write(ax: Axes, line: Line2D, text: str, taken: list[Array]) -> None:
    """Places are in points, and a box is its lower left and its upper right corner."""
    unit = ax.figure.dpi / 72
    panel, ink = ax.bbox.get_points() / unit, _ink(line)[0]
    if not len(ink := ink[_inside(ink, panel, 0.5)]):
        return
    style: dict[str, Any] = {
        "size": "small",
        "color": line.get_color(),
        "ha": "center",
        "va": "center",
    }
    size = np.divide(Text(text=text, figure=ax.figure, size="small").get_window_extent().size, unit)
    inks = [_ink(other) for other in ax.lines if other is not line]
    others = np.concatenate([np.empty((0, 2)), *(points for points, _ in inks)])
    weights = np.concatenate([[], *(costs for _, costs in inks)])
    half, earlier = size / 2, np.concatenate([np.empty((0, 2)), *taken])
    box, outline = np.array([-half, half]), np.mgrid[-1:1:25j, -1:1:3j].reshape(2, -1).T * half

    gap = 2 * GAP if line.get_linestyle() == "None" else GAP  # a lone mark may have a ring

    def offset(side: tuple[int, ...], turn: float) -> Array:
        return side * (half + gap) @ _rotation(turn)

    def cost(place: tuple[Array, tuple[int, ...], float]) -> float:
        anchor, side, turn = place
        centre, rotation = anchor + offset(side, turn), _rotation(turn)
        mine, theirs, names = ((x - centre) @ rotation.T for x in (ink, others, earlier))
        area = centre + outline @ rotation
        outside = (panel[0] - area.min(0)).clip(0).sum() + (area.max(0) - panel[1]).clip(0).sum()
        covered = weights @ _inside(theirs, box, 1.5) + _inside(mine, box, 1.5).sum()
        crowded = weights @ _inside(theirs, box, NEAR) / 10
        odd = 0.3 * all(side) + (is_steep and not turn)
        return FORBIDDEN * _inside(names, box, 2).any() + 20 * outside + covered + crowded + odd

    width, height = np.ptp(ink, axis=0)
    is_steep = size[0] > 2.5 * size[1] and height > max(width, size[0])
    # The line's end comes first, and so wins a tie.
    anchors = ink[np.unique(np.linspace(0, len(ink) - 1, ANCHORS).astype(int))][::-1]
    places: list[Any] = list(product(anchors, SIDES, [0.0]))
    for anchor in anchors if is_steep else ():  # a long name lies along a steep line
        near = ink[np.hypot(*(ink - anchor).T) < half[0]] - anchor
        along = np.linalg.svd(near, full_matrices=False)[2][0]
        turn = float((np.degrees(np.arctan2(along[1], along[0])) + 80) % 180 - 80)
        places += [(anchor, (0, side), turn) for side in (1, -1)]
    anchor, side, turn = min(places, key=cost)
    taken.append(anchor + offset(side, turn) + outline @ _rotation(turn))
    at = line.get_transform().inverted().transform(anchor * unit)
    ax.annotate(
        text,
        tuple(at),
        tuple(offset(side, turn)),
        xycoords=line.get_transform(),
        textcoords="offset points",
        rotation=turn,
        bbox=BACKING if ax.findobj(QuadMesh) else None,
        in_layout=False,
        annotation_clip=False,
        **style,
    )


def _rotation(degrees: float) -> Array:
    """Its rows are the directions along a text and across it."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, sin], [-sin, cos]])


def _ink(line: Line2D) -> tuple[Array, Array]:
    """Points on a line's markers, and one point apart along it, with the cost of covering each."""
    xy = line.get_transform().transform(line.get_xydata()) * 72 / line.figure.dpi
    marks = xy[np.isfinite(xy).all(1)] if line.get_marker() != "None" else xy[:0]
    lengths = np.hypot(*np.diff(xy, axis=0).T) if line.get_linestyle() != "None" else []
    strokes = [
        np.linspace(xy[k], xy[k + 1], 1 + int(min(length, 2000)), endpoint=False)
        for k, length in enumerate(lengths)
        if np.isfinite(length)
    ]
    points = np.concatenate([marks, *strokes])
    return points, np.where(np.arange(len(points)) < len(marks), MARKER, 1.0)


def _inside(points: Array, box: Array, margin: float) -> Array:
    return ((points > box[0] - margin) & (points < box[1] + margin)).all(1)
