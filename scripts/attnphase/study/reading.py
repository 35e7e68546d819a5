"""Reading a table that a study has stored."""

import json
from pathlib import Path
from typing import Any

from attnphase.study.catalog.columns import LABEL


def read_table(path: Path) -> Any:
    """A DataFrame, with every digit that was written. A text such as NA or 007 stays as it is."""
    import pandas as pd  # a second of start-up, which cells never pay

    if path.suffix == ".json":
        return pd.read_json(path, precise_float=True, dtype=False)
    exactly = {"float_precision": "round_trip", "keep_default_na": False, "na_values": [""]}
    first = pd.read_csv(path, nrows=1).get("parameters", ())
    words = [k for text in first for k, x in json.loads(text).items() if isinstance(x, str)]
    converters = dict.fromkeys([LABEL, *words], str)
    return pd.read_csv(path, low_memory=False, converters=converters, **exactly)
