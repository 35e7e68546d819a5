"""Where the semantic branch stops being a saddle."""

from attnphase.theory.branches import is_supported
from attnphase.thresholds.boundaries import TARGET
from attnphase.thresholds.landscape import Landscape, Reading, positive, read_decay, read_growth
from attnphase.thresholds.limit import ALPHA_INFINITE
from attnphase.thresholds.roots import UNSUPPORTED, Threshold, locate


def semantic_stable(land: Landscape) -> Threshold:
    """The first α with a semantic branch on which a small m shrinks.

    If the branch is born stable, that is its onset.
    """
    if not is_supported(land.task):
        return UNSUPPORTED

    def shrinking(alpha: float, count: int, errors: bool) -> Reading | None:
        # Just past its onset the branch is not yet told from `neither`, out of which it grows.
        point = land.best(["semantic"], alpha, count) or land.point("neither", alpha, count)
        return read_decay(point, "m", errors)

    def stable(alpha: float, count: int) -> bool:
        found = land.point("semantic", alpha, count).status != "absent"
        exists = found or positive(land.onset(alpha, count, False))
        return exists and positive(shrinking(alpha, count, False))

    def stable_onset(alpha: float, count: int, errors: bool) -> Reading | None:
        """The branch is born with the stability of `neither`."""
        if positive(read_growth(land.point("neither", alpha, count), "m", False)):
            return None
        return land.onset(alpha, count, errors)

    quantities = {"growth": shrinking, "onset": stable_onset}
    found = locate(stable, quantities, land.rungs, land.count, land.most, TARGET)
    if found.status == "beyond_range" and not stable(ALPHA_INFINITE, land.count):
        return Threshold("never")
    return found
