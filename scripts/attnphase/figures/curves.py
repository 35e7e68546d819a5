"""The theory as lines: smooth on each branch, with a jump where the global minimum changes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.interpolate import PchipInterpolator

from attnphase.catalog.kinds import shown
from attnphase.figures.style import COLOURS, DASHES, LINES, PAST, flag
from attnphase.model.arrays import Array
from attnphase.theory.branches import OVERLAPS

Tables = Mapping[str, pd.DataFrame]
WITH_THETA = [name for name, overlaps in OVERLAPS.items() if "theta" in overlaps]
LAST_RESORT = np.finfo(float).max  # a loss above any real one, and below that of an unknown branch
TIE = 1e-3  # losses this close are within the noise of the curves' nodes


class Curves:
    """One task's branches along α, through the points of theory_curves.csv."""

    def __init__(self, tables: Tables) -> None:
        self.cells, self.thresholds = tables["theory"], tables["thresholds"].iloc[0]
        self.known = tables["theory_curves"] if "theory_curves" in tables else _stand_in(tables)
        self.known = self.known.sort_values("alpha")
        low, high = shown(self.cells.alpha.unique())
        marks = [x for x in [*self.known.alpha, self.thresholds.alpha_c] if low < x < high]
        self.alpha = np.union1d(np.geomspace(low, high, 200), marks)
        self.branches = list(self.cells.branch.unique())
        self.baseline = self.known.baseline_error.max()

    def along(self, branch: str, name: str) -> Array:
        """A value on one branch; NaN where it is absent. Its line passes unconverged points by."""
        rows = self.known[(self.known.branch == branch) & (self.known.status != "not_converged")]
        good = rows.status == "converged"
        y = np.full_like(self.alpha, np.nan)
        for _, run in rows[good].groupby((~good).cumsum()[good]):
            if len(run) > 1:
                # In the square, since an overlap grows from its onset as a square root.
                square = PchipInterpolator(run.alpha, run[name] ** 2, extrapolate=False)(self.alpha)
                y = np.where(np.isnan(square), y, np.sqrt(square.clip(0)))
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
        losses = np.nan_to_num([self.along(b, "train_loss") for b in branches], nan=np.inf)
        return np.choose(losses.argmin(0), [self.along(b, name) for b in branches])

    def lowest(self) -> dict[str, Array]:
        """Where each branch is the global minimum, or ties. θ appears at the located α_c."""
        losses = np.nan_to_num([self.along(b, "train_loss") for b in self.branches], nan=np.inf)
        behind = np.array([self.is_saddle(branch) for branch in self.branches])
        behind &= (~behind & np.isfinite(losses)).any(0)
        if pd.notna(self.thresholds.alpha_c):
            has_theta = np.isin(self.branches, WITH_THETA)[:, None]
            wrong_side = has_theta != (self.alpha >= self.thresholds.alpha_c)
            behind = wrong_side | (behind & (~behind & ~wrong_side & np.isfinite(losses)).any(0))
        losses = np.where(behind & np.isfinite(losses), LAST_RESORT, losses)
        first = losses.argmin(0)
        found = {branch: first == k for k, branch in enumerate(self.branches)}
        if "shared" in found:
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
    ) -> None:
        """Thick where a branch is the global minimum; without `colour`, thin elsewhere, and dotted
        where it is a saddle. Past replica symmetry it is dashed.

        `of` tells these lines from others in the figure's numbers.
        """
        lowest = self.lowest()
        for branch in [b for b in self.branches if branches is None or b in branches]:
            y, shade = self.along(branch, name), colour or COLOURS[branch]
            series = ", ".join(filter(None, ["theory", of, name, branch]))
            saddle = self.is_saddle(branch) & np.isfinite(y)
            past = self.is_past_symmetry(branch) & np.isfinite(y)
            parts: dict[str, tuple[Array, dict[str, Any]]] = {
                "global": (lowest[branch] & ~past, {"lw": 1.8}),
                f"global, {PAST}": (lowest[branch] & past, {"lw": 1.8, "ls": DASHES}),
            }
            if (past & (lowest[branch] if colour else ~saddle)).any():
                ax.plot([], [], ls=DASHES, color="black", lw=1.1, label=f"theory, {PAST}")
            if not colour and np.isfinite(y).any():
                thin = ~saddle & ~(lowest[branch] & past)
                parts["minimum"] = thin & ~past, {"lw": 0.7, "alpha": 0.7}
                parts[PAST] = thin & past, {"lw": 0.7, "alpha": 0.7, "ls": DASHES}
                parts["saddle"] = saddle, {"lw": 1.1, "ls": ":"}
                ax.plot([], [], color=shade, lw=1.8, label=f"theory, {branch}")
                if saddle.any():
                    ax.plot([], [], ":", color="black", lw=1.1, label="theory, a saddle")
            for part, (where, style) in parts.items():
                shown_y = np.where(where, y, np.nan)
                ax.plot(self.alpha, shown_y, color=shade, gid=f"{series}, {part}", **style)
            rows = pd.concat([self.cells, self.known]).query("branch == @branch")
            failed = rows[
                rows.alpha.between(*self.alpha[[0, -1]]) & (rows.status == "not_converged")
            ]
            flag(ax, failed.alpha, failed[name], "theory did not converge")
        if (self.cells.status == "unsupported").all():
            ax.plot([], [], " ", label="no theory for so many columns")

    def mark_thresholds(self, ax: Axes) -> None:
        for name in ("alpha_c", "alpha_l"):
            if self.alpha[0] <= self.thresholds[name] <= self.alpha[-1]:
                ax.axvline(self.thresholds[name], lw=0.8, zorder=1, **LINES[name])
            else:
                value, status = self.thresholds[name], self.thresholds[f"{name}_status"]
                where = status.replace("_", " ") if pd.isna(value) else f"{value:.3g}, off the axis"
                ax.plot([], [], " ", label=f"{LINES[name]['label']}: {where}")


def _stand_in(tables: Tables) -> pd.DataFrame:
    """For a study without curves, as of format 1: its grid, and what the searches met."""
    cells, scan = tables["theory"], tables["theory_scan"]
    # A coarser point right beside an accurate one would only add a wiggle.
    scan = scan[[np.abs(np.log(cells.alpha / alpha)).min() > 0.04 for alpha in scan.alpha]]
    cells = cells.assign(growth=cells[["theta_growth", "m_growth"]].max(axis=1))
    limit = tables["baseline"].test_error_theory.iloc[0] if "baseline" in tables else np.nan
    return pd.concat([cells, scan], ignore_index=True).assign(baseline_error=limit)
