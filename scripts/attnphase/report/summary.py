"""What a run prints at its end."""

from collections.abc import Mapping, Sequence
from pkgutil import resolve_name

import pandas as pd

from attnphase.tables.doubts import advice, failures


def summary(
    text: str, tables: Mapping[str, pd.DataFrame], folder: str, remarks: Sequence[str] = ()
) -> str:
    """`text` is that of the study's `Experiment`."""
    failed = [
        f"{len(rows):,} of {len(tables[name]):,} in {name}.csv"
        for name, rows in failures(tables).items()
    ]
    doubts = "".join(f"{line}\n" for line in [*advice(tables), *remarks])
    heading, table = resolve_name(f"{text}:summary")(tables)
    return (
        f"\n{heading}:\n{table.to_string(index=False)}\n\n"
        f"Not converged: {', '.join(failed)}.\n{doubts}"
        f"Tables and figures are in {folder}/. Start with {folder}/report.html.\n"
    )
