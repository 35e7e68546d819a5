"""A key of the config."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

from attnphase.study.catalog.values import Parser


class Section(Enum):
    """The headings of config.yaml, in their order."""

    STUDY = "The study"
    TASK = "The task (all axes)"
    TRAINING = "Training (all axes)"
    EXTENSIVE = "Attention of extensive rank (all axes). Its alpha is n/d²."
    HISTOGRAM = "The histogram task (all axes). It also takes seeds."
    RUN = "How to run. None of these changes a result beyond rounding, or recomputes a cell."
    REPORT = "What to report"


@dataclass(frozen=True)
class Key:
    """`default` is as one would type it."""

    name: str
    parser: Parser
    default: Any
    help: str
    section: Section
    aliases: tuple[str, ...] = ()
    bare: bool = False  # a saved config gives a single value without brackets
