"""The column that names each row's member."""

from collections.abc import Mapping
from itertools import product

import pandas as pd

from attnphase.study.catalog.axes import AXES
from attnphase.study.catalog.columns import LABEL
from attnphase.study.plans import TablePlan


def labelled(table: pd.DataFrame, plan: TablePlan, renamed: Mapping[str, str]) -> pd.DataFrame:
    """A row that several members share has no label, as two students share their baseline."""
    if not any(plan["labels"]):
        return table
    axes = [axis for axis in plan["members"][0] if renamed.get(axis, axis) in table]
    owners: dict[tuple[object, ...], list[int]] = {}
    for number, member in enumerate(plan["members"]):
        for texts in product(*member.values()):
            own = _columns(dict(zip(member, texts, strict=True)), plan)
            owners.setdefault(tuple(own.get(axis) for axis in axes), []).append(number)
    is_whole = len(axes) == len(plan["members"][0])
    names = {
        point: max(plan["labels"][k] for k in numbers) if is_whole or len({*numbers}) == 1 else ""
        for point, numbers in owners.items()
    }
    points = table[[renamed.get(axis, axis) for axis in axes]].to_numpy(object)
    return table.assign(**{LABEL: [names.get(tuple(point), "") for point in points]})


def _columns(point: Mapping[str, str], plan: TablePlan) -> dict[str, object]:
    found = {k: x for axis, text in point.items() for k, x in AXES[axis].columns(text).items()}
    return {k: plan["typed"].get(k, {}).get(x, x) for k, x in found.items()}
