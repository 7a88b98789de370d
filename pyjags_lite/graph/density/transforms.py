"""Unconstrained coordinates for scalars that lie in an interval.

Samplers move the coordinate, and the node is a function of it. So log(x) and log(1 - x) stay exact where a gamma or
beta node itself rounds to 0 or 1, and no sampler needs to know about supports.

Between far bounds, a coordinate is measured from where the value is about zero, so that both keep their digits there.
Saved files hold coordinates: a change to what they mean needs a step in ``fitted/migration.py``.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pyjags_lite.graph.nodes import Interval, Nodes, support
from pyjags_lite.symbolic import INF, Expr, Operand, literal, ops

_FAR = 1e5  # a lone bound further out than this is only a wall
_NEAR = 32.0  # measured from a bound as near to zero as this, a value is exact to about 1e-14


class ScalarTransform(NamedTuple):
    value: Callable[[Expr], Expr]
    log_jacobian: Callable[[Expr], Expr]
    coordinate: Callable[[Expr], Expr]
    origin: Operand = 0.0  # plus the coordinate: the log distance to one bound, or the log ratio of those to two


def all_bounds(nodes: Nodes) -> Interval:
    return support(nodes.law()).within(nodes.truncation).within(nodes.censoring)


def transform_bounds(nodes: Nodes) -> Interval:
    """The bounds that shape the transform of a group whose rows are alike in that."""
    if nodes.distribution.multivariate or nodes.distribution.discrete or nodes.law().coin:
        return Interval()
    bounds = all_bounds(nodes)
    return Interval(
        *[end if binds[0] else None for end, binds in zip(bounds, binding(bounds, nodes.count), strict=True)]
    )


def binding(bounds: Interval, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row, whether its lower and its upper bound shape its transform."""

    def beyond(end: Expr | None, sign: float, limit: float) -> np.ndarray:
        return np.full(count, end is None) if end is None or not end.known else sign * end.column(count) >= limit

    no_lower, no_upper = beyond(bounds.lower, -1, INF), beyond(bounds.upper, 1, INF)
    far_lower, far_upper = beyond(bounds.lower, -1, _FAR), beyond(bounds.upper, 1, _FAR)
    return ~(no_lower | (far_lower & no_upper)), ~(no_upper | (far_upper & no_lower))


def scalar_transform(lower: Expr | None, upper: Expr | None) -> ScalarTransform | None:
    if lower is None:
        return None if upper is None else _beyond(upper, -1)
    return _beyond(lower, 1) if upper is None else _between(lower, upper)


def just_inside(bounds: Interval, x: Expr, depth: Expr) -> Expr:
    """For an ``x`` on a bound, the coordinate plus origin of a value ``exp(-depth)`` from it; for any other, NaN."""
    lower, upper = bounds
    if lower is not None and upper is not None:
        depth += ops.log(ops.maximum(upper - lower, 1))
    found = literal(ops.NAN)
    for end, sign in (lower, 1), (upper, -1):
        if end is not None:
            outside = sign * (end - x)
            slack = 0 if end.known else 1e-8 + 1e-14 * abs(end)  # a random bound has been through a transform itself
            found = ops.where(
                (outside >= 0) & (outside <= slack), depth if sign < 0 and lower is not None else -depth, found
            )
    return found


def _beyond(end: Expr, sign: int) -> ScalarTransform:
    # The origin is continuous in the bound, so that a random one can pass from near to far.
    distance, scale = -sign * end, literal(1)
    if distance.facts.high > _NEAR:
        scale = ops.maximum(ops.minimum(distance, 2 * (distance - _NEAR)), 1)
    far, anchor, origin = scale > 1, sign * ops.minimum(distance - 2 * _NEAR, 0), ops.log(scale)
    return ScalarTransform(
        lambda u: ops.where(far, anchor + sign * scale * ops.expm1(u), end + sign * ops.exp(u)),
        lambda u: u + origin,
        lambda x: ops.where(far, ops.log1p(sign * (x - anchor) / scale), ops.log(sign * (x - end))),
        origin,
    )


def _between(lower: Expr, upper: Expr) -> ScalarTransform:
    width, far = upper - lower, (lower < -_NEAR) & (upper > _NEAR)
    one_sign = lower.facts.low >= 0 or upper.facts.high <= 0
    if one_sign:
        origin = literal(0)
    elif width.known:
        origin = ops.where(far, ops.log(-lower / upper), 0)
    else:  # the same where both are far, and continuous in the bounds
        origin = ops.log(ops.maximum(-lower, _NEAR) / ops.maximum(upper, _NEAR))

    def log_jacobian(u: Expr) -> Expr:
        return ops.log(width) + (u + origin) - 2 * ops.softplus(u + origin)

    def log_ratio(x: Expr) -> Expr:
        return ops.log((x - lower) / (upper - x)) - origin

    def from_zero(u: Expr) -> Expr:
        """The value is a mean of the bounds. Where both are far, its two terms would cancel."""
        below, above = lower * ops.ilogit(-(u + origin)), upper * ops.ilogit(u + origin)
        return ops.where(far, -ops.expm1(-abs(u)) * ops.where(u < 0, below, above), below + above)

    near = lower.facts.low >= -_NEAR and upper.facts.high <= _NEAR
    middle, half = (lower + upper) / 2, width / 2
    if lower.facts.high < -1 and upper.facts.low > 1 and (near or middle.value == 0):
        return ScalarTransform(
            lambda u: middle + half * ops.tanh(u / 2), log_jacobian, lambda x: 2 * ops.atanh((x - middle) / half)
        )
    if upper.facts.high <= 0:
        return ScalarTransform(lambda u: upper - width * ops.ilogit(-u), log_jacobian, log_ratio)
    if one_sign or near:
        return ScalarTransform(lambda u: lower + width * ops.ilogit(u), log_jacobian, log_ratio)
    return ScalarTransform(
        from_zero,
        log_jacobian,
        lambda x: ops.where(far, ops.log1p(-x / lower) - ops.log1p(-x / upper), log_ratio(x)),
        origin,
    )
