"""What a search gives, and how it is written."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Threshold:
    """A `value` with the half-width of its 95% interval, and the quantity whose zero it is."""

    status: str
    value: float | None = None
    error: float | None = None
    by: str | None = None

    def __repr__(self) -> str:
        value, error = (math.nan if x is None else x for x in (self.value, self.error))
        return with_error(value, error, self.status)

    def columns(self, name: str) -> dict[str, float | str | None]:
        return {name: self.value, f"{name}_err": self.error, f"{name}_status": self.status}


KINDS_OF_CHANGE = {"found": "jump", "continuous": "continuous"}  # by the status of a transition
UNSUPPORTED = Threshold("unsupported")


def with_error(value: float, error: float, status: str) -> str:
    """`1.2509 ± 0.0009`, with the error rounded up to one digit; or the reason for no value."""
    if math.isnan(value):
        return status.replace("_", " ")
    text = f"{value:.3f}"
    if error == math.inf:
        text += " (open interval)"
    elif error > 0:
        digits = max(0, -math.floor(math.log10(error)))
        text = f"{value:.{digits}f} ± {math.ceil(error * 10**digits) / 10**digits:.{digits}f}"
    return text if status == "found" else f"{text} ({status})"
