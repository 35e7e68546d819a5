"""Values that are valid each, and have no meaning or no method together."""

from collections.abc import Mapping
from typing import Any

from attnphase.catalog.axes import AXES
from attnphase.catalog.costs import lengths
from attnphase.catalog.optimizers import OPTIMIZERS
from attnphase.config.schema import Config
from attnphase.errors import InputError

# A setting, the axes that it needs at their defaults, and why.
NEEDS = [
    (
        ("sampling", "lazy"),
        ("token_law", "vocabulary"),
        "lazy tokens are Gaussian. Use sampling: dense",
    ),
    (
        ("optimizer", "amp"),
        ("condition", "token_correlation", "vocabulary"),
        "message passing needs independent entries. Use another optimizer",
    ),
    (
        ("optimizer", "online"),
        ("token_law", "vocabulary"),
        "its training loss is measured on lazy tokens, which are Gaussian. Use sgd",
    ),
]


def check(config: Config) -> None:
    for member in config.each_member():
        for (key, value), axes, reason in NEEDS:
            if value in member[key] and (moved := _moved(member, *axes)):
                raise InputError(f"{key}: {value} cannot go with {moved}: {reason}.")
        if (table := _moved(member, "vocabulary")) and (
            moved := _moved(member, "token_law", "condition")
        ):
            raise InputError(
                f"{table} cannot go with {moved}: the table sets the law and the spectrum of the "
                "tokens. To compare them, list each under `members`."
            )
        if "lazy" in member["sampling"] or "online" in member["optimizer"]:
            _check_lazy(member)


def _moved(config: Mapping[str, Any], *axes: str) -> str:
    """The first of these settings that is off its default, as one would type it."""
    found = [f"{a}: {x}" for a in axes for x in config[a] if x != AXES[a].default]
    return found[0] if found else ""


def _check_lazy(config: Config) -> None:
    for name in config["optimizer"]:
        if "lazy" in config["sampling"] and not OPTIMIZERS[name].full_batch:
            raise InputError(
                f"the optimizer {name} cannot use sampling: lazy, since each of its samples would "
                "open new directions. Use sampling: dense, or a full-batch optimizer."
            )
    if config.card:
        return
    d, L = min(config["dim"]), max(lengths(config))
    positions = (L - 1) * (2 if _moved(config, "condition") else 1)
    if d < (least := L + positions + max(config["teacher_rank"])):
        raise InputError(
            f"dim = {d} is too small for sampling: lazy, or online. Raise it to {least}."
        )
