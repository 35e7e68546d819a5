"""Where the semantic branch appears and turns stable, and where the positional one ends."""

from functools import partial

from attnphase.family.thresholds.limit import ALPHA_INFINITE
from attnphase.thresholds.landscape import Landscape, Reading, negated, positive, read_growth
from attnphase.thresholds.roots import locate
from attnphase.thresholds.threshold import UNSUPPORTED, Threshold

TARGET = 6e-3  # growth factors are noisier than losses


def semantic_onset(land: Landscape) -> Threshold:
    """The smallest α with a semantic branch: as a rule, where `neither` turns unstable toward θ."""
    if not land.system.is_supported:
        return UNSUPPORTED

    def exists(alpha: float, count: int) -> bool:
        unstable = positive(_onset(land, alpha, count, False))
        return unstable or land.point("semantic", alpha, count).status != "absent"

    found = locate(
        exists, {"growth": partial(_onset, land)}, land.rungs, land.count, land.most, TARGET
    )
    if found.status == "beyond_range" and not exists(ALPHA_INFINITE, land.count):
        return Threshold("never")
    return found


def positional_end(land: Landscape) -> Threshold:
    """The first α at which a stable positional branch is lost.

    It is found `by` "unstable" (a small θ grows), "fades" (m goes to zero) or "bisection" (a fold).
    """
    if not land.system.is_supported:
        return UNSUPPORTED

    def instability(alpha: float, count: int, errors: bool) -> Reading | None:
        return read_growth(land.best(["positional"], alpha, count), ["theta"], errors)

    def fading(alpha: float, count: int, errors: bool) -> Reading | None:
        own = land.point("positional", alpha, land.count)
        if own.status != "absent" and not own.saddle.weak:
            return None  # m = 0 may turn stable beside a strong minimum, which it leaves alone
        return negated(read_growth(land.point("neither", alpha, count), ["m"], errors))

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


def semantic_stable(land: Landscape) -> Threshold:
    """The first α with a semantic branch on which a small m shrinks.

    If the branch is born stable, that is its onset.
    """
    if not land.system.is_supported:
        return UNSUPPORTED

    def shrinking(alpha: float, count: int, errors: bool) -> Reading | None:
        # Just past its onset the branch is not yet told from `neither`, out of which it grows.
        point = land.best(["semantic"], alpha, count) or land.point("neither", alpha, count)
        return negated(read_growth(point, ["m"], errors))

    def stable(alpha: float, count: int) -> bool:
        found = land.point("semantic", alpha, count).status != "absent"
        exists = found or positive(_onset(land, alpha, count, False))
        return exists and positive(shrinking(alpha, count, False))

    def stable_onset(alpha: float, count: int, errors: bool) -> Reading | None:
        """The branch is born with the stability of `neither`."""
        if positive(read_growth(land.point("neither", alpha, count), ["m"], False)):
            return None
        return _onset(land, alpha, count, errors)

    quantities = {"growth": shrinking, "onset": stable_onset}
    found = locate(stable, quantities, land.rungs, land.count, land.most, TARGET)
    if found.status == "beyond_range" and not stable(ALPHA_INFINITE, land.count):
        return Threshold("never")
    return found


def _onset(land: Landscape, alpha: float, count: int, errors: bool) -> Reading | None:
    """How fast θ grows out of `neither`."""
    return read_growth(land.point("neither", alpha, count), ["theta"], errors)
