"""The theory as lines: smooth on each branch, with a jump where the global minimum changes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.interpolate import PchipInterpolator

from attnphase.catalog.kinds import shown
from attnphase.family.branches import WITH_THETA
from attnphase.figures.labels import name_line
from attnphase.figures.legend import entry, key, remark
from attnphase.figures.style import (
    CHANGES,
    DASHES,
    LINES,
    PAST,
    UNSOLVED,
    colours,
    flag,
    literal,
    upright,
)
from attnphase.model.arrays import Array
from attnphase.theory.verdicts import TIE, lowest

Tables = Mapping[str, pd.DataFrame]
UNSURE = ["not_converged", "kinked"]


class Curves:
    """One model's branches along α, through the points of theory_curves.csv."""

    def __init__(self, tables: Tables) -> None:
        self.cells = tables["theory"]
        self.thresholds = tables["thresholds"].iloc[0] if "thresholds" in tables else pd.Series()
        self.changes = _changes(tables)
        self.known = tables["theory_curves"] if "theory_curves" in tables else _stand_in(tables)
        self.known = self.known.sort_values("alpha")
        low, high = shown(self.cells.alpha.unique())
        marks = [*self.known.alpha, *self.changes.alpha, self.thresholds.get("alpha_c", np.nan)]
        self.alpha = np.union1d(np.geomspace(low, high, 200), [x for x in marks if low < x < high])
        there = self.known[self.known.status != "absent"]
        self.branches = list(dict.fromkeys([*self.cells.branch, *there.branch]))
        self.baseline = self.known.reindex(columns=["baseline_error"]).baseline_error.max()
        self.colours = colours(tables)

    def along(self, branch: str, name: str) -> Array:
        """A value on one branch; NaN where it is absent. Its line passes unconverged points by."""
        rows = self.known[(self.known.branch == branch) & ~self.known.status.isin(UNSURE)]
        good = rows.status == "converged"
        y = np.full_like(self.alpha, np.nan)
        for _, run in rows[good].groupby((~good).cumsum()[good]):
            if len(run) > 1:
                # In the square, since an overlap grows from its onset as a square root.
                signed = run[name] * run[name].abs()
                square = PchipInterpolator(run.alpha, signed, extrapolate=False)(self.alpha)
                y = np.where(np.isnan(square), y, np.sign(square) * np.sqrt(np.abs(square)))
        return y

    def is_saddle(self, branch: str) -> Array:
        """Where an overlap that the branch holds at zero would grow."""
        if branch == "semantic" and pd.notna(self.thresholds.get("alpha_semantic_stable")):
            return np.asarray(self.alpha < self.thresholds.alpha_semantic_stable)
        rows = self.known[self.known.branch == branch].dropna(subset="growth")
        if rows.empty and "split_growth" in self.cells:  # too dear for every point of a curve
            rows = self.cells[self.cells.branch == branch].dropna(subset="split_growth")
            rows = rows.assign(growth=rows.split_growth)
        if rows.empty:
            return np.zeros(len(self.alpha), bool)
        return np.interp(self.alpha, rows.alpha, rows.growth) > 1

    def is_past_symmetry(self, branch: str) -> Array:
        """Where its replicon exceeds 1. The curves of earlier releases do not say."""
        rows = self.known if "replicon" in self.known else self.cells
        rows = rows[rows.branch == branch].dropna(subset="replicon")
        if rows.empty:
            return np.zeros(len(self.alpha), bool)
        return np.interp(self.alpha, rows.alpha, rows.replicon) > 1

    def best(self, name: str, branches: list[str]) -> Array:
        """A value on the lowest of these branches."""
        losses = np.array([self.along(b, "train_loss") for b in branches])
        return np.choose(lowest(losses), [self.along(b, name) for b in branches])

    def is_global(self) -> dict[str, Array]:
        """Where each branch is the global minimum, or ties. θ appears at the located α_c."""
        losses = np.array([self.along(branch, "train_loss") for branch in self.branches])
        if pd.notna(alpha_c := self.thresholds.get("alpha_c")):
            wrong = np.isin(self.branches, WITH_THETA)[:, None] != (self.alpha >= alpha_c)
            losses[wrong & (~wrong & np.isfinite(losses)).any(0)] = np.nan
        first = lowest(losses, np.array([self.is_saddle(branch) for branch in self.branches]))
        found = {branch: first == k for k, branch in enumerate(self.branches)}
        if {"mixed", "shared"} <= found.keys():
            apart, shared = (self.along(b, "train_loss") for b in ("mixed", "shared"))
            tied = (found["mixed"] | found["shared"]) & (np.abs(apart / shared - 1) < TIE)
            found |= {branch: found[branch] | tied for branch in ("mixed", "shared")}
        return found

    def draw(
        self,
        ax: Axes,
        name: str,
        branches: list[str] | None = None,
        colour: Any = None,
        of: str = "",
        tag: str = "",
    ) -> None:
        """Thick where a branch is the global minimum; without `colour`, thin elsewhere, and dotted
        where it is a saddle. Past replica symmetry it is dashed.

        `of` tells these lines from others in the figure's numbers, and `tag` in the panel.
        """
        is_global = self.is_global()
        for branch in [b for b in self.branches if branches is None or b in branches]:
            y, shade = self.along(branch, name), colour or self.colours[branch]
            series = ", ".join(filter(None, ["theory", of, name, branch]))
            saddle = self.is_saddle(branch) & np.isfinite(y)
            past = self.is_past_symmetry(branch) & np.isfinite(y)
            parts: dict[str, tuple[Array, dict[str, Any]]] = {
                "global": (is_global[branch] & ~past, {"lw": 1.8}),
                f"global, {PAST}": (is_global[branch] & past, {"lw": 1.8, "ls": DASHES}),
            }
            if (past & (is_global[branch] if colour else ~saddle)).any():
                entry(ax, PAST, ls=DASHES, lw=1.1)
            if not colour and np.isfinite(y).any():
                thin = ~saddle & ~(is_global[branch] & past)
                parts["minimum"] = thin & ~past, {"lw": 0.7, "alpha": 0.7}
                parts[PAST] = thin & past, {"lw": 0.7, "alpha": 0.7, "ls": DASHES}
                parts["saddle"] = saddle, {"lw": 1.1, "ls": ":"}
                key(ax, literal(branch), shade)
                entry(ax, "theory, global minimum", lw=1.8)
                if (thin & ~past & ~is_global[branch] & np.isfinite(y)).any():
                    entry(ax, "local minimum", spare=True, lw=0.7)
                if saddle.any():
                    entry(ax, "saddle", spare=True, ls=":", lw=1.1)
            if tag and branch in ("mixed", "shared"):  # these have a line for each overlap
                name_line(ax.plot(self.alpha, y, color=shade, lw=0)[0], tag)
            for part, (where, style) in parts.items():
                shown_y = np.where(where, y, np.nan)
                ax.plot(self.alpha, shown_y, color=shade, gid=f"{series}, {part}", **style)
            rows = pd.concat([self.cells, self.known]).query("branch == @branch")
            failed = rows[rows.alpha.between(*self.alpha[[0, -1]]) & rows.status.isin(UNSURE)]
            alone = self.cells[(self.cells.branch == branch) & (self.cells.status == "converged")]
            if not colour and len(alone) and not np.isfinite(y).any():  # no curve passes through it
                ax.plot(alone.alpha, alone[name], "*", color=shade, gid=f"theory, {branch}")
                key(ax, literal(branch), shade)
                entry(ax, "theory", marker="*")
            flag(ax, failed.alpha, failed[name], UNSOLVED)
        if (self.cells.status == "unsupported").all():
            remark(ax, "no theory for so many columns")

    def mark_thresholds(self, ax: Axes) -> None:
        for change in self.changes[self.changes.alpha.between(*self.alpha[[0, -1]])].itertuples():
            upright(ax, change.alpha, CHANGES[change.transition])
        for name in ("alpha_c", "alpha_l") if len(self.thresholds) else ():
            if self.alpha[0] <= self.thresholds[name] <= self.alpha[-1]:
                upright(ax, self.thresholds[name], LINES[name])
            else:
                value, status = self.thresholds[name], self.thresholds[f"{name}_status"]
                where = status.replace("_", " ") if pd.isna(value) else f"{value:.3g}, off the axis"
                remark(ax, f"{LINES[name]['label']}: {where}")


def _changes(tables: Tables) -> pd.DataFrame:
    """The family's figures mark its thresholds instead."""
    if "thresholds" in tables:
        return pd.DataFrame({"alpha": []})
    return tables["transitions"].dropna(subset="alpha")


def _stand_in(tables: Tables) -> pd.DataFrame:
    """For a study without curves, as of format 1: its grid, and what the searches met."""
    if "theory_scan" not in tables:
        return tables["theory"]
    cells, scan = tables["theory"], tables["theory_scan"]
    # A coarser point right beside an accurate one would only add a wiggle.
    scan = scan[[np.abs(np.log(cells.alpha / alpha)).min() > 0.04 for alpha in scan.alpha]]
    cells = cells.assign(growth=cells[["theta_growth", "m_growth"]].max(axis=1))
    limit = tables["baseline"].test_error_theory.iloc[0] if "baseline" in tables else np.nan
    return pd.concat([cells, scan], ignore_index=True).assign(baseline_error=limit)
