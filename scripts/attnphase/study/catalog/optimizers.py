"""The optimizers by name, with the config keys and the spelling that follow from their settings."""

from collections.abc import Iterator, Mapping
from dataclasses import Field, astuple, dataclass, fields
from itertools import product
from typing import Any

from attnphase.study.catalog.keys import Key, Section
from attnphase.study.catalog.values import several, whole, within
from attnphase.training.optimizer import Optimizer
from attnphase.training.optimizers.adam import Adam
from attnphase.training.optimizers.amp import MessagePassing
from attnphase.training.optimizers.bayes_amp import BayesMessagePassing
from attnphase.training.optimizers.flow import Flow
from attnphase.training.optimizers.gd import GD
from attnphase.training.optimizers.lbfgs import LBFGS
from attnphase.training.optimizers.online import Online
from attnphase.training.optimizers.sgd import SGD

OPTIMIZERS: dict[str, type[Optimizer]] = {
    "flow": Flow,
    "gd": GD,
    "adam": Adam,
    "lbfgs": LBFGS,
    "amp": MessagePassing,
    "sgd": SGD,
    "online": Online,
    "bayes_amp": BayesMessagePassing,
}


def keys_of(name: str) -> list[Key]:
    """The keys that set an optimizer's fields, in their order."""
    return [_key(name, setting) for setting in fields(OPTIMIZERS[name])]


def _key(optimizer: str, setting: Field[Any]) -> Key:
    default: Any = setting.default
    own_name = setting.metadata["key"]
    is_whole = isinstance(default, int)
    return Key(
        own_name or f"{optimizer}_{setting.name}",
        several(
            whole(1, 10**7) if is_whole else within(min(default, 1e-6), setting.metadata["most"])
        ),
        default,
        setting.metadata["help"],
        Section.TRAINING,
        bare=own_name is None,
    )


@dataclass(frozen=True)
class Method:
    """An optimizer with its settings, the revision of its code, and what it records besides.

    In a path: `flow_750_271fe4450322`, or
    `gd_0.15_500_momentum0.9_271fe4450322_curved_traced_fully`.
    """

    name: str
    optimizer: Optimizer
    trajectory: bool = False
    curvature: bool = False
    revision: str = ""

    @property
    def label(self) -> str:
        each = zip(fields(self.optimizer), astuple(self.optimizer), strict=True)
        words = (f"{own.name * (not own.default)}{x:.12g}" for own, x in each if x)
        return "_".join([self.name, *words])

    @property
    def settings(self) -> dict[str, float]:
        """By config key."""
        names = [key.name for key in keys_of(self.name)]
        return dict(zip(names, astuple(self.optimizer), strict=True))

    def __str__(self) -> str:
        words = [self.label]
        if self.revision:
            words.append(self.revision)
        if self.curvature:
            words.append("curved")
        if self.trajectory:
            words.append("traced_fully")
        return "_".join(words)

    @classmethod
    def read(cls, text: str) -> "Method":
        name = next(x for x in OPTIMIZERS if f"{text}_".startswith(f"{x}_"))
        words = text.removeprefix(name).split("_")
        words = [x for x in words if x not in ("", "curved", "traced", "fully")]
        settings = []
        for own, key in zip(fields(OPTIMIZERS[name]), keys_of(name), strict=True):
            is_there = own.default or (words and words[0].startswith(own.name))
            settings.append(key.parser.type(words.pop(0).removeprefix(own.name) if is_there else 0))
        revision = "_".join(words)
        records = "_traced" in text, "_curved" in text
        return cls(name, OPTIMIZERS[name](*settings), *records, revision)


def methods(config: Mapping[str, Any]) -> Iterator[Method]:
    """Each optimizer with each combination of its own settings."""
    for name in config["optimizer"]:
        for settings in product(*(config[key.name] for key in keys_of(name))):
            yield Method(
                name, OPTIMIZERS[name](*settings), config["trajectory"], config["curvature"]
            )
