"""Reading a table that a study has stored."""

from pathlib import Path
from typing import Any

from attnphase.catalog.columns import LABEL


def read_table(path: Path) -> Any:
    """A DataFrame, with every digit that was written. A label such as NA or 007 stays as it is."""
    import pandas as pd  # a second of start-up, which cells never pay

    if path.suffix == ".json":
        return pd.read_json(path, precise_float=True, dtype=False)
    exactly = {"float_precision": "round_trip", "converters": {LABEL: str}}
    return pd.read_csv(path, low_memory=False, **exactly)
