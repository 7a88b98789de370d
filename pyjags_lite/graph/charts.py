"""Unconstrained coordinates for scalars that lie in an interval.

Samplers move the coordinate, and the node is a function of it. So log(x) and log(1 - x) stay exact where a gamma or
beta node itself rounds to 0 or 1, and no sampler needs to know about supports.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pyjags_lite.graph.nodes import Interval
from pyjags_lite.symbolic import INF, Expr, ops

# A lone bound further out than this would cost the value too many digits; a wall serves as well there.
_FAR = 1e5


class ScalarChart(NamedTuple):
    value: Callable[[Expr], Expr]
    log_jacobian: Callable[[Expr], Expr]
    coordinate: Callable[[Expr], Expr]


def binding(bounds: Interval, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row, whether its lower and its upper bound shape its chart."""

    def beyond(end: Expr | None, sign: float, limit: float) -> np.ndarray:
        return np.full(count, end is None) if end is None or not end.known else sign * end.column(count) >= limit

    no_lower, no_upper = beyond(bounds.lower, -1, INF), beyond(bounds.upper, 1, INF)
    far_lower, far_upper = beyond(bounds.lower, -1, _FAR), beyond(bounds.upper, 1, _FAR)
    return ~(no_lower | (far_lower & no_upper)), ~(no_upper | (far_upper & no_lower))


def scalar_chart(lower: Expr | None, upper: Expr | None) -> ScalarChart | None:
    if lower is None and upper is None:
        return None
    if lower is None or upper is None:
        end, sign = (upper, -1) if lower is None else (lower, 1)
        assert end is not None
        return ScalarChart(lambda u: end + sign * ops.exp(u), lambda u: u, lambda x: ops.log(sign * (x - end)))
    width = upper - lower

    def log_jacobian(u: Expr) -> Expr:
        return ops.log(width) + u - 2 * ops.softplus(u)

    if lower.facts.high < -1 and upper.facts.low > 1:  # measured from the middle, values near zero keep their digits
        middle, half = (lower + upper) / 2, width / 2
        return ScalarChart(
            lambda u: middle + half * ops.tanh(u / 2), log_jacobian, lambda x: 2 * ops.atanh((x - middle) / half)
        )
    return ScalarChart(
        lambda u: lower + width * ops.ilogit(u), log_jacobian, lambda x: ops.log((x - lower) / (upper - x))
    )
