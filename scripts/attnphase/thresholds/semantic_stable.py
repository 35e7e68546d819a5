"""Where the semantic branch stops being a saddle."""

from attnphase.thresholds.boundaries import TARGET
from attnphase.thresholds.landscape import Landscape, Reading, positive, read_growth
from attnphase.thresholds.limit import ALPHA_INFINITE
from attnphase.thresholds.roots import Threshold, locate


def semantic_stable(land: Landscape) -> Threshold:
    """The first α with a semantic branch on which a small m shrinks.

    If the branch is born stable, that is its onset.
    """

    def onset(alpha: float, count: int, errors: bool) -> Reading | None:
        return read_growth(land.point("neither", alpha, count), "theta", errors)

    def shrinking(alpha: float, count: int, errors: bool) -> Reading | None:
        # Just past its onset the branch is not yet told from `neither`, out of which it grows.
        point = land.best(["semantic"], alpha, count) or land.point("neither", alpha, count)
        grows = read_growth(point, "m", errors)
        return None if grows is None else Reading(-grows.value, -grows.replicas, grows.points)

    def stable(alpha: float, count: int) -> bool:
        found = land.point("semantic", alpha, count).status != "absent"
        exists = found or positive(onset(alpha, count, False))
        return exists and positive(shrinking(alpha, count, False))

    def stable_onset(alpha: float, count: int, errors: bool) -> Reading | None:
        """The branch is born with the stability of `neither`."""
        if positive(read_growth(land.point("neither", alpha, count), "m", False)):
            return None
        return onset(alpha, count, errors)

    quantities = {"growth": shrinking, "onset": stable_onset}
    found = locate(stable, quantities, land.rungs, land.count, land.most, TARGET)
    if found.status == "beyond_range" and not stable(ALPHA_INFINITE, land.count):
        return Threshold("never")
    return found
