"""The tables of the histogram task."""

import pandas as pd
from scipy.special import stdtrit

from attnphase.models.histogram.row import HistogramRow, Scores
from attnphase.results.tables.cells import group_rows, settings, with_columns
from attnphase.results.tables.crossings import counts

SUMMARISED = [
    *("accuracy", "accuracy_unfrozen", "distance_trained", "distance_unfrozen"),
    *Scores.__annotations__,
]


def runs(histogram: pd.DataFrame) -> pd.DataFrame:
    return with_columns(
        histogram, HistogramRow.__annotations__, but=["curve", "sequences", "matrices"]
    )


def curves(histogram: pd.DataFrame) -> pd.DataFrame:
    """One row for each recorded epoch. Epochs count on through the unfreezing."""
    keys, rows = [*settings(histogram), "status"], []
    for cell in histogram[histogram.status != "pending"].to_dict("records"):
        for point in cell["curve"]:
            stage = "frozen" if point["epoch"] <= cell["epochs"] else "unfrozen"
            rows.append({key: cell[key] for key in keys} | {"stage": stage} | point)
    values = ["stage", "epoch", "train_loss", "loss", "accuracy"]
    return pd.DataFrame(rows).reindex(columns=keys + values)


def matrices(histogram: pd.DataFrame) -> pd.DataFrame:
    return histogram.reindex(columns=[*settings(histogram), "status", "sequences", "matrices"])


def summary(histogram: pd.DataFrame) -> pd.DataFrame:
    """Over the seeds: each mean, its standard deviation, half a 95% interval and the median."""
    rows = []
    for keys, own in group_rows(histogram, pooled=["seed"]):
        row = dict(keys)
        for name in SUMMARISED:
            x = own[name].astype(float)
            row |= {name: x.mean(), f"{name}_std": x.std(), f"{name}_median": x.median()}
            row[f"{name}_err"] = stdtrit(x.count() - 1, 0.975) * x.sem()
        rows.append(row | dict(counts(own)))
    return pd.DataFrame(rows)
