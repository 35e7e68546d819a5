"""What a run prints at its end."""

from collections.abc import Sequence
from pkgutil import resolve_name

from attnphase.results.tables.cells import Tables
from attnphase.results.tables.doubts import advice, failures


def summary(text: str, tables: Tables, folder: str, remarks: Sequence[str] = ()) -> str:
    """`text` names the experiment's module."""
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
