"""What a search gives, and how it is written."""

import math
from dataclasses import dataclass

from attnphase.model.estimate import is_precise
from attnphase.theory import reasons


@dataclass(frozen=True)
class Threshold:
    """It has a `value` with the half-width of its 95% interval, and the quantity whose zero it is.

    If that `error` exceeds a tenth of the value, its status is `not_converged`.
    """

    status: str
    value: float | None = None
    error: float | None = None
    by: str | None = None
    reason: str | None = None

    def __post_init__(self) -> None:
        if self.value is not None and not is_precise(self.value, self.error or 0):
            vars(self).update(status="not_converged", reason=self.reason or reasons.WIDE_INTERVAL)

    @classmethod
    def missing(cls, status: str, reason: str = "") -> "Threshold":
        """Return one that has no value, since the theory has no fixed point where it is sought."""
        return cls(status, reason=reason or reasons.BY_STATUS[status])

    def __repr__(self) -> str:
        value, error = (math.nan if x is None else x for x in (self.value, self.error))
        return with_error(value, error, self.status)

    def columns(self, name: str) -> dict[str, float | str | None]:
        found = {name: self.value, f"{name}_err": self.error, f"{name}_status": self.status}
        return found | ({f"{name}_reason": self.reason} if self.reason else {})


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
    return text if status == "found" else f"{text} ({status.replace('_', ' ')})"
