"""Interval arithmetic: what each kind of operation's result is known to lie between.

The simplifier uses it to drop validity checks that cannot fail and guards that cannot matter.
Bounds are Python's floats, which overflow to infinity without the warning that NumPy's give.
"""

import math
import sys
from collections.abc import Callable

from pyjags_lite.symbolic.expr import INF, Facts

Bounds = tuple[float, float, bool]
TINY = sys.float_info.min  # stands for "above zero"
ALMOST_ONE = 1 - sys.float_info.epsilon / 2


def _settled(low: float, high: float, finite: bool) -> Bounds:
    return (low if low == low else -INF, high if high == high else INF, finite)


def add(a: Facts, b: Facts) -> Bounds:
    return _settled(a.low + b.low, a.high + b.high, a.finite and b.finite)


def sub(a: Facts, b: Facts) -> Bounds:
    return _settled(a.low - b.high, a.high - b.low, a.finite and b.finite)


def mul(a: Facts, b: Facts) -> Bounds:
    corners = [x * y if x and y else 0.0 for x in a[:2] for y in b[:2]]
    low = max(min(corners), TINY) if a.low > 0 and b.low > 0 else min(corners)
    return low, max(corners), a.finite and b.finite


def div(a: Facts, b: Facts) -> Bounds:
    if b.low < 0:
        return -INF, INF, a.finite and b.finite and b.high < 0
    inverse = Facts(1 / b.high if b.high else INF, 1 / b.low if b.low else INF, b.finite and b.low > 0)
    if b.finite:
        inverse = inverse._replace(low=max(inverse.low, TINY))
    low, high, finite = mul(a, inverse)
    # A product with a reciprocal rounds differently from a quotient.
    return max(low - abs(low) * 1e-15, TINY) if low > 0 else low * (1 + 1e-15), high + abs(high) * 1e-15, finite


def absolute(a: Facts) -> Bounds:
    return max(a.low, -a.high, 0.0), max(-a.low, a.high), a.finite


def square(a: Facts) -> Bounds:
    size = Facts(*absolute(a))
    return mul(size, size)


def maximum(a: Facts, b: Facts) -> Bounds:
    return max(a.low, b.low), max(a.high, b.high), a.finite and b.finite


def minimum(a: Facts, b: Facts) -> Bounds:
    return min(a.low, b.low), min(a.high, b.high), a.finite and b.finite


def either_branch(_: Facts, a: Facts, b: Facts) -> Bounds:
    return min(a.low, b.low), max(a.high, b.high), a.finite and b.finite


def truth(*_: Facts) -> Bounds:
    return 0.0, 1.0, True


def comparison(holds: Callable[[float, float], bool]) -> Callable[[Facts, Facts], Bounds]:
    def bounds(a: Facts, b: Facts) -> Bounds:
        return float(holds(a.high, b.low) and a.finite and b.finite), float(holds(a.low, b.high)), True

    return bounds


def within(low: float, high: float) -> Callable[..., Bounds]:
    """For a function that is finite wherever its arguments are."""
    return lambda *arguments: (low, high, all(a.finite for a in arguments))


def increasing(function: Callable[[float], float], above: float = -INF) -> Callable[[Facts], Bounds]:
    """For a rising function that is finite for arguments of at least ``above``."""

    def bounds(a: Facts) -> Bounds:
        inside = a.low >= above
        low = float(function(a.low)) if inside and math.isfinite(a.low) else -INF
        high = float(function(a.high)) if a.high >= above and math.isfinite(a.high) else INF
        return low, high, a.finite and inside

    return bounds


def exp(a: Facts) -> Bounds:
    low = max(math.exp(min(a.low, 700)), TINY if a.finite else 0.0)
    return low, max(math.exp(a.high), TINY) if a.high < 700 else INF, a.finite


def sqrt(a: Facts) -> Bounds:
    return math.sqrt(max(a.low, 0.0)), math.sqrt(max(a.high, 0.0)), a.finite and a.low >= 0


def probability(a: Facts) -> Bounds:
    return (TINY, ALMOST_ONE, True) if a.finite else (0.0, 1.0, False)
