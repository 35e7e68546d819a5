"""The larger of two terms, with a kink that the solver may round off.

    max(a, b) ≈ (a + b + √((a − b)² + w²))/2

The width w is set as the code runs. At w = 0 the value and the slopes are exactly torch's.
"""

from attnphase.compiler import terms as t
from attnphase.compiler.terms import Scalar, Term

FAR = 1e150  # a larger |a − b| is cut to this, so that its square stays finite


def maximum(a: Scalar, b: Scalar, fraction: Scalar = 0.5) -> Scalar:
    """Return the larger of the two. At a tie, `a` gets this `fraction` of the slope."""
    if type(gap := a - b) is not Term:
        return _sharp_maximum(a, b)
    if gap not in gap.graph.kinks:
        gap.graph.kinks[gap] = t.Kink(gap, gap.graph.variables())
    width = gap.graph.kinks[gap].width.terms.item()
    top = _sharp_maximum(a, b)
    value = t.select(t.less(0.0, width), top + _rounding(gap, width)[0], top)  # keeps the sign of 0
    return t.composite("maximum", value, a, b, fraction, width)


def minimum(a: Scalar, b: Scalar, fraction: Scalar = 0.5) -> Scalar:
    """Return the smaller of the two. At a tie, `a` gets this `fraction` of the slope."""
    return -maximum(-a, -b, fraction)


def slopes(a: Scalar, b: Scalar, fraction: Scalar, width: Scalar) -> tuple[Scalar, Scalar]:
    """Return the derivatives of `maximum` in a and in b."""
    excess, root = _rounding(a - b, width)
    minor, is_below = excess / root, t.less(a, b)
    is_tie = t.select(t.less(0.0, width), 0.0, t.equal(a, b))
    return (
        t.select(is_tie, fraction, t.select(is_below, minor, 1 - minor)),
        t.select(is_tie, 1 - fraction, t.select(is_below, 1 - minor, minor)),
    )


def sharp(x: Scalar) -> Scalar:
    """Return the value of x with no kink rounded.

    A comparison must see this one: a rounded relu is never zero, and a rounded maximum equals none
    of its arguments.
    """
    if type(x) is not Term or not x.graph.kinks:
        return x
    known = x.graph.sharp
    for term in t.ancestors([x], known):
        args = [known.get(a, a) for a in term.args]
        is_kink = term.op == "maximum"
        known[term] = _sharp_maximum(*args[:2]) if is_kink else x.graph.term(term.op, *args)
    return known[x]


def _sharp_maximum(a: Scalar, b: Scalar) -> Scalar:
    """Return the larger of the two, or NaN if either is."""
    if type(a) is not Term:
        a, b = b, a
    return t.select(t.equal(b, b), t.larger(a, b), b)


def _rounding(gap: Scalar, width: Scalar) -> tuple[Scalar, Scalar]:
    """Return what rounding adds to the maximum, and √(gap² + w²)."""
    size = t.magnitude(gap)
    size = t.select(t.less(size, FAR), size, FAR)
    root = t.sqrt(size * size + (width * width + t.TINY))
    return 0.5 * width * width / (root + size), root
