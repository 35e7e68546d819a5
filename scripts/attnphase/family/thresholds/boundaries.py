"""Where the semantic branch appears and turns stable, and where the positional one ends."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import dropwhile

from attnphase.family.thresholds.limit import ALPHA_INFINITE, unlimited
from attnphase.theory.diagram import Diagram
from attnphase.thresholds.onsets import edge, instability
from attnphase.thresholds.reading import exists, grid, is_unstable
from attnphase.thresholds.roots import Bracket, bisected, first_bracket
from attnphase.thresholds.threshold import UNSUPPORTED, Threshold


def semantic_onset(diagram: Diagram, alpha_max: float) -> Threshold:
    """The smallest α with a semantic branch: as a rule, where `neither` turns unstable toward θ."""
    found = _bracket(partial(_has, "semantic"), diagram, grid(diagram, last=alpha_max))
    return found if isinstance(found, Threshold) else edge(diagram, "neither", "semantic", found)


def positional_end(diagram: Diagram, alpha_max: float) -> Threshold:
    """The first α at which a stable positional branch is lost.

    It is found `by` "unstable" (a small θ grows), "fades" (m goes to zero) or "bisection" (a fold).
    """

    def is_gone(diagram: Diagram, alpha: float) -> bool:
        return not _has("positional", diagram, alpha) or is_unstable(
            diagram, "positional", ["theta"], alpha
        )

    if not diagram.system.is_supported:
        return UNSUPPORTED
    if not (alphas := list(dropwhile(partial(is_gone, diagram), grid(diagram, last=alpha_max)))):
        return Threshold("absent")
    if isinstance(bracket := _bracket(is_gone, diagram, alphas), Threshold):
        return bracket
    found = instability(diagram, "positional", ["theta"], bracket)
    if found and found.value and _has("positional", diagram, found.value):
        return replace(found, by="unstable")
    if _has("positional", diagram, bracket[1]):
        return bisected(lambda alpha, _: is_gone(diagram, alpha), bracket, diagram.system.counts)
    found = edge(diagram, "neither", "positional", bracket, -1)
    return replace(found, by="fades") if found.by == "growth" else found


def semantic_stable(diagram: Diagram, alpha_max: float) -> Threshold:
    """The first α with a semantic branch on which a small m shrinks.

    If the branch is born stable, that is its onset.
    """

    def is_stable(diagram: Diagram, alpha: float) -> bool:
        return _has("semantic", diagram, alpha) and not is_unstable(
            diagram, "semantic", ["m"], alpha
        )

    if isinstance(
        bracket := _bracket(is_stable, diagram, grid(diagram, last=alpha_max)), Threshold
    ):
        return bracket
    found = instability(diagram, "semantic", ["m"], bracket, -1)
    if found or _has("semantic", diagram, bracket[0]):
        return found or bisected(
            lambda alpha, _: is_stable(diagram, alpha), bracket, diagram.system.counts
        )
    return semantic_onset(diagram, alpha_max)


def _has(branch: str, diagram: Diagram, alpha: float) -> bool:
    return exists(diagram, branch, alpha, diagram.system.counts.first)


def _bracket(
    holds: Callable[[Diagram, float], bool], diagram: Diagram, alphas: list[float]
) -> Bracket | Threshold:
    """It is `never` only if unlimited data confirm that."""
    if not diagram.system.is_supported:
        return UNSUPPORTED
    found = first_bracket(partial(holds, diagram), alphas)
    if found == Threshold("beyond_range") and not holds(unlimited(diagram.system), ALPHA_INFINITE):
        return Threshold("never")
    return found
