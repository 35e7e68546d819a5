"""Pictures of the mechanism, for one trained pair of students."""

from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from attnphase.results.figures.legend import legend
from attnphase.results.figures.numbers import record
from attnphase.results.figures.paths import at_alphas, spread
from attnphase.results.figures.sheet import panels
from attnphase.results.figures.style import COLOURS, MARKERS, note
from attnphase.results.tables.cells import Tables

FAILED = ("diverged", "out_of_memory")


def risk_plane(tables: Tables) -> Figure:
    """The exact risk R(Q)/d of one data set, on the plane through the origin and the students
    trained from the positional and the semantic start. Darker is lower, and the title of each
    panel gives the two losses: below α_c the positional one is the lower, and above it the
    semantic one.
    """
    pictures = tables["pictures"]
    alphas = spread(pictures.alpha.unique())
    figure, axes = panels(at_alphas(alphas))
    for ax, row in zip(axes, pictures[pictures.alpha.isin(alphas)].itertuples(), strict=True):
        ax.set(
            title=rf"$\alpha$ = {row.alpha:.3g}",
            xlabel=r"along $Q_\mathrm{positional}$",
            ylabel=r"along $Q_\mathrm{semantic}$",
        )
        if row.status in FAILED:
            note(ax, row.status.replace("_", " "))
            continue
        plane = np.array(row.plane)
        record(ax, "risk", *np.meshgrid(row.axis, row.axis), value=plane)
        if all(x["cos_semantic"] == x["cos_positional"] == 0 for x in row.students.values()):
            note(ax, "both students are Q = 0,\nso they span no plane")
            continue
        levels = np.linspace(plane.min(), max(np.quantile(plane, 0.8), 1.000001 * plane.min()), 21)
        filled = ax.contourf(row.axis, row.axis, plane, levels, cmap="bone", extend="max")
        ax.figure.colorbar(filled, ax=ax, label="$R(Q)/d$", ticks=levels[::5], format="%.4f")
        lines = [ax.get_title()]
        for init, place in (("positional", (1, 0)), ("semantic", (0, 1))):
            student = row.students[init]
            ax.plot(
                *place, MARKERS[init], color=COLOURS[init], mec="white", ms=7, label=f"{init} start"
            )
            lines.append(
                f"{_name(init, student).replace(' start', '')}: {student['train_loss']:.5f}"
            )
        ax.plot(0, 0, "+", color="black")
        ax.set_title("\n".join(lines), size="x-small")
    legend(figure)
    return figure


def attention(tables: Tables) -> Figure:
    """Attention matrices on five fresh sentences, chosen to span the teacher's range. A positional
    student's matrix changes little and takes no notice of the teacher's; a semantic student's
    follows it from sentence to sentence.
    """
    row = tables["pictures"].iloc[0]
    if row.status in FAILED:
        figure, (ax,) = panels(1)
        note(ax, row.status.replace("_", " "))
        return figure
    count = len(row.attention["teacher"])
    figure, axes = panels(3 * count, aspect=1, columns=count)
    size = min(figure.rc["font.size"], 20 * figure.get_figwidth() / (count * row.tokens))
    for line, (name, matrices) in zip(
        np.reshape(axes, (3, count)), row.attention.items(), strict=True
    ):
        colours = LinearSegmentedColormap.from_list("", ["white", COLOURS.get(name, "0.35")])
        for k, (ax, S) in enumerate(zip(line, np.array(matrices), strict=True)):
            ax.imshow(S, cmap=colours, vmin=0, vmax=1)
            record(ax, name, *np.indices(S.shape)[::-1], value=S)
            ax.spines[:].set_visible(True)
            for (i, j), value in np.ndenumerate(S):
                ink = "white" if value > 0.75 else "black"
                ax.text(j, i, f"{value:.2f}", ha="center", va="center", size=size, color=ink)
            ax.set(xticks=[], yticks=[], title=f"no. {k + 1}" if name == "teacher" else "")
        line[0].set_ylabel(
            name
            if name == "teacher"
            else _name(name, row.students[name]).replace(",", "").replace(" ", "\n"),
            size="small",
        )
    legend(figure)
    return figure


def _name(init: str, student: dict[str, Any]) -> str:
    parts = [f"{init} start"]
    if student["mechanism"] != init:
        parts.append(f"ends {student['mechanism']}")
    if student["status"] != "converged":
        parts.append("not converged")
    return ", ".join(parts)
