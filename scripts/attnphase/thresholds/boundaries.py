"""Where the semantic branch appears, and where the positional one ends or turns unstable."""

from attnphase.theory.branches import is_supported
from attnphase.thresholds.landscape import Landscape, Reading, positive, read_decay, read_growth
from attnphase.thresholds.limit import ALPHA_INFINITE
from attnphase.thresholds.roots import UNSUPPORTED, Threshold, locate

TARGET = 6e-3  # growth factors are noisier than losses


def semantic_onset(land: Landscape) -> Threshold:
    """The smallest α with a semantic branch: as a rule, where `neither` turns unstable toward θ."""
    if not is_supported(land.task):
        return UNSUPPORTED

    def exists(alpha: float, count: int) -> bool:
        unstable = positive(land.onset(alpha, count, False))
        return unstable or land.point("semantic", alpha, count).status != "absent"

    found = locate(exists, {"growth": land.onset}, land.rungs, land.count, land.most, TARGET)
    if found.status == "beyond_range" and not exists(ALPHA_INFINITE, land.count):
        return Threshold("never")
    return found


def positional_end(land: Landscape) -> Threshold:
    """The first α at which a stable positional branch is lost.

    It is found `by` "unstable" (a small θ grows), "fades" (m goes to zero) or "bisection" (a fold).
    """
    if not is_supported(land.task):
        return UNSUPPORTED

    def instability(alpha: float, count: int, errors: bool) -> Reading | None:
        return read_growth(land.best(["positional"], alpha, count), "theta", errors)

    def fading(alpha: float, count: int, errors: bool) -> Reading | None:
        return read_decay(land.point("neither", alpha, count), "m", errors)

    def gone(alpha: float, count: int) -> bool:
        absent = land.point("positional", alpha, count).status == "absent"
        return absent or positive(instability(alpha, count, False))

    first = next((k for k, alpha in enumerate(land.rungs) if not gone(alpha, land.count)), None)
    if first is None:
        return Threshold("absent")
    quantities = {"unstable": instability, "fades": fading}
    found = locate(gone, quantities, land.rungs[first:], land.count, land.most, TARGET)
    if found.status == "beyond_range" and not gone(ALPHA_INFINITE, land.count):
        return Threshold("never")
    return found
