"""The theory as lines: smooth on each branch, with a jump where the global minimum changes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.interpolate import PchipInterpolator

from attnphase.figures.style import COLOURS, LINES, flag
from attnphase.model.arrays import Array
from attnphase.tables.theory import VALUES

Tables = Mapping[str, pd.DataFrame]
LAST_RESORT = np.finfo(float).max  # a loss above any real one, and below that of an unknown branch


class Curves:
    """One task's branches along α, through theory.csv and the points of the threshold search."""

    def __init__(self, tables: Tables) -> None:
        self.cells, scan = tables["theory"], tables["theory_scan"]
        self.thresholds = tables["thresholds"].iloc[0]
        grid = self.cells.alpha.unique()
        # A coarser point right beside an accurate one would only add a wiggle.
        scan = scan[[np.abs(np.log(grid / alpha)).min() > 0.04 for alpha in scan.alpha]]
        self.known = pd.concat([self.cells, scan], ignore_index=True).sort_values("alpha")
        low, high = grid.min(), grid.max()
        if low == high:
            marks = self.thresholds[["alpha_c", "alpha_l"]].dropna().tolist()
            low, high = 0.5 * min([low, *marks]), max([high, *marks])
        inside = self.known.alpha[self.known.alpha.between(low, high)]
        self.alpha = np.union1d(np.linspace(low, high, 500), inside)
        self.branches = list(self.cells.branch.unique())
        if self.thresholds.alpha_c_status == "continuous":
            self._join_at(self.thresholds.alpha_c)

    def _join_at(self, alpha_c: float) -> None:
        """At a continuous α_c the branch with θ starts on the one without."""
        blind = ["positional", "neither"]
        start = {k: np.interp(alpha_c, self.alpha, self.best(k, blind)) for k in VALUES}
        if np.isfinite(start["q"]) and self.alpha[0] < alpha_c < self.alpha[-1]:
            branch = "mixed" if start["m"] > 0 else "semantic"
            near = (self.known.branch == branch) & (self.known.alpha < 1.04 * alpha_c)
            row = start | {"alpha": alpha_c, "branch": branch, "status": "converged"}
            self.known = pd.concat(
                [self.known[~near], pd.DataFrame([row])], ignore_index=True
            ).sort_values("alpha")
            self.alpha = np.union1d(self.alpha, [alpha_c])

    def along(self, branch: str, name: str) -> Array:
        """A value on one branch; NaN where the branch is absent or has not converged."""
        rows = self.known[self.known.branch == branch]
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
        rows = self.cells[(self.cells.branch == branch) & (self.cells.status == "converged")]
        growth = rows.set_index("alpha")[["theta_growth", "m_growth"]].max(axis=1).dropna()
        if growth.empty:
            return np.zeros(len(self.alpha), bool)
        return np.interp(self.alpha, growth.index, growth) > 1

    def best(self, name: str, branches: list[str]) -> Array:
        """A value on the lowest of these branches."""
        present = [b for b in branches if b in self.branches]
        losses = np.nan_to_num([self.along(b, "train_loss") for b in present], nan=np.inf)
        return np.choose(losses.argmin(0), [self.along(b, name) for b in present])

    def lowest(self) -> Array:
        """The global minimum's branch at each α, or "" if unknown. θ appears at the located α_c."""
        losses = np.nan_to_num([self.along(b, "train_loss") for b in self.branches], nan=np.inf)
        if pd.notna(self.thresholds.alpha_c):
            has_theta = np.isin(self.branches, ["semantic", "mixed"])[:, None]
            wrong_side = has_theta != (self.alpha >= self.thresholds.alpha_c)
            losses = np.where(wrong_side & np.isfinite(losses), LAST_RESORT, losses)
        names = np.array(self.branches)[losses.argmin(0)]
        # A branch that is lowest at its first or last known α may be so some way beyond it.
        known = self.known.alpha.unique()
        for k in np.flatnonzero(names[1:] != names[:-1]):
            sides = losses[losses[:, k : k + 2].argmin(0), k : k + 2]
            lo, hi = known[known <= self.alpha[k]], known[known > self.alpha[k]]
            if (
                np.isinf(sides).any()
                and len(lo)
                and len(hi)
                and not lo[-1] <= self.thresholds.alpha_c <= hi[0]
            ):
                names[(lo[-1] < self.alpha) & (self.alpha < hi[0])] = ""
        return names

    def draw(
        self, ax: Axes, name: str, branches: list[str] | None = None, colour: Any = None
    ) -> None:
        """Thick where a branch is the global minimum; without `colour`, thin elsewhere, and dotted
        where it is a saddle.
        """
        lowest = self.lowest()
        for branch in [b for b in self.branches if branches is None or b in branches]:
            y, shade = self.along(branch, name), colour or COLOURS[branch]
            if np.isfinite(y).any():
                label = None if colour else f"theory, {branch}"
                ax.plot(
                    self.alpha,
                    np.where(lowest == branch, y, np.nan),
                    color=shade,
                    lw=1.8,
                    label=label,
                )
                if not colour:
                    saddle = self.is_saddle(branch) & np.isfinite(y)
                    ax.plot(self.alpha, np.where(saddle, np.nan, y), color=shade, lw=0.7, alpha=0.7)
                    ax.plot(self.alpha, np.where(saddle, y, np.nan), ":", color=shade, lw=1.1)
                    if saddle.any():
                        ax.plot([], [], ":", color="black", lw=1.1, label="theory, a saddle")
            rows = self.cells[self.cells.branch == branch]
            lone = rows[
                (rows.status == "converged") & np.isnan(np.interp(rows.alpha, self.alpha, y))
            ]
            ax.plot(lone.alpha, lone[name], "_", color=shade, ms=9, mew=1.5)
            failed = rows[rows.status == "not_converged"]
            flag(ax, failed.alpha, failed[name], "theory did not converge")

    def mark_thresholds(self, ax: Axes) -> None:
        for name in ("alpha_c", "alpha_l"):
            if self.alpha[0] <= self.thresholds[name] <= 1.3 * self.alpha[-1]:
                ax.axvline(self.thresholds[name], lw=0.8, zorder=1, **LINES[name])
            else:
                value, status = self.thresholds[name], self.thresholds[f"{name}_status"]
                where = status.replace("_", " ") if pd.isna(value) else f"{value:.3g}, off the axis"
                ax.plot([], [], " ", label=f"{LINES[name]['label']}: {where}")


def threshold_line(ax: Axes, thresholds: pd.DataFrame, name: str) -> None:
    """A threshold over ω, with α along the x axis. It breaks where there is no value."""
    rows, style = thresholds.sort_values("omega"), LINES[name]
    found = rows[name].notna()
    for _, run in rows[found].groupby((~found).cumsum()[found]):
        omega = np.linspace(run.omega.min(), run.omega.max(), 200)
        if len(run) > 1:
            ax.plot(np.exp(PchipInterpolator(run.omega, np.log(run[name]))(omega)), omega, **style)
        lone = (
            {"label": style["label"], "ls": style["ls"], "ms": 6}
            if len(run) == 1
            else {"ls": "", "ms": 3}
        )
        ax.errorbar(
            run[name],
            run.omega,
            xerr=run[f"{name}_err"],
            marker="d" if name == "alpha_l" and len(run) == 1 else ".",
            color=style["color"],
            **lone,
        )
    failed = rows.omega[rows[f"{name}_status"] == "failed"]
    flag(
        ax,
        [0.98] * len(failed),
        failed,
        f"{style['label']} failed",
        transform=ax.get_yaxis_transform(),
    )
