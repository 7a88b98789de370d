"""The prior of a group of effects, as the centre and precision of their coordinates and as a density about that."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from pyjags_lite.graph.density.densities import Factor, ParameterBlock
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.graph.density.transforms import binding, scalar_transform
from pyjags_lite.graph.nodes import Interval, Nodes, support
from pyjags_lite.library.law import Distribution
from pyjags_lite.native.definitions import Definition
from pyjags_lite.samplers.gradient.offsets import View
from pyjags_lite.samplers.gradient.short_matrices import Matrix, Root
from pyjags_lite.symbolic import INF, Expr, as_expr, literal, ops, take, total
from pyjags_lite.symbolic.ops import log, square

_NEARLY_NORMAL = 1e9  # the precision of a log, beyond which a normal density is truer than a rounded formula
_MOST_SHAPE, _MOST_SPREADS = 1e13, 1e14  # for a prior that is not restated: summed over a group; from centre to zero
_LEAST_PRECISION = 1e-22  # of the log of a gamma or beta effect: a shape whose square is less is lost in shape - 1
_LONGEST_EFFECT = 4  # of a multivariate normal, whose algebra is written out


class Prior(NamedTuple):
    nodes: Nodes
    slots: np.ndarray  # (element, effect)
    centre: list[Expr]
    precision: list[list[Expr]]
    factors: dict[Factor, np.ndarray]  # the rows of the model's density that are this prior
    restated: Callable[..., Expr] | None = None  # the same, as a function of x - centre

    def is_resolved(self, margin: float = 1) -> Expr:
        """Whether the model's formula for the prior is more than rounding error, which would trap a chain.

        A gamma or beta density is a difference of terms as large as its shape. Any effect can round to its centre.
        """
        if not self.nodes.distribution.located:
            precision = self.precision[0][0]
            return (precision < _MOST_SHAPE / margin / self.slots.shape[1]) & (precision > _LEAST_PRECISION * margin)
        spreads = total(square(centre) * self.precision[i][i] for i, centre in enumerate(self.centre))
        return spreads < (_MOST_SPREADS / margin) ** 2

    def link(self, view: View, centre: bool = True) -> Definition:
        """What the effects would be computed from."""
        parts = [*self.centre * centre, *[entry for row in self.precision for entry in row], *view]
        return Definition(self.slots[0], total(map(ops.opaque, parts)))


def is_short_normal(nodes: Nodes) -> bool:
    return nodes.distribution.name == "dmnorm" and len(nodes.slots) <= _LONGEST_EFFECT


def states_its_precision(nodes: Nodes) -> bool:
    """As its second parameter."""
    bell, parameters = nodes.distribution.bell, [parameter.expr for parameter in nodes.parameters]
    return bell is not None and nodes.distribution.located and bell(*parameters)[1] is parameters[1]


def is_bell_shaped(nodes: Nodes) -> bool:
    entry = nodes.distribution
    return entry.multivariate or not entry.located or (len(nodes.parameters) == 2 and states_its_precision(nodes))


def _is_barely_truncated(nodes: Nodes) -> bool:
    """Bounds such as T(0.001, 0.999), written to keep JAGS off the ends, leave a coordinate much as it was."""
    lower, upper = nodes.truncation
    if not nodes.truncation.ends or nodes.distribution.located:
        return not nodes.truncation.ends
    near_zero = lower is None or (lower.known and lower.facts.high <= 0.01)
    is_share = as_expr(nodes.law().upper).value == 1
    return near_zero and (upper is None or (is_share and upper.known and upper.facts.low >= 0.99))


def _bounds(free: ParameterBlock) -> Interval | None:
    """The bounds that change what each coordinate means. None if they are not understood."""
    nodes = free.nodes
    if not nodes.censoring.ends and _is_barely_truncated(nodes):
        return Interval()
    bounds = nodes.truncation.within(nodes.censoring).take(np.searchsorted(nodes.slots[0], free.elements))
    law = nodes.law()
    if (as_expr(law.lower).value, as_expr(law.upper).value) != (-INF, INF) or not all(end.known for end in bounds.ends):
        return None
    return Interval(
        *[end if binds[0] else None for end, binds in zip(bounds, binding(bounds, len(free.slots)), strict=True)]
    )


def _between(bounds: Interval, mu: Expr, tau: Expr) -> tuple[Expr, Expr]:
    """The centre and precision of the log distance to one bound, or of the log ratio of those to two.

    At the mode of its log, the distance to a bound is exp(asinh(z / 2)) spreads, if mu is z spreads inside it.
    """
    centre, spread, sides = literal(0), literal(0), 0
    for sign, end in zip((1, -1), bounds, strict=True):
        if end is not None:
            distance = ops.asinh(0.5 * sign * (mu - end) * ops.sqrt(tau))
            centre, spread, sides = (
                centre + sign * distance,
                spread + 1 / ops.sqrt(1 + ops.exp(2 * distance)),
                sides + sign,
            )
    return (sides * centre - 0.5 * log(tau) if sides else centre), 1 / square(spread)


def priors_of(joint: Joint, free: ParameterBlock) -> Iterator[Prior]:
    nodes, inline = free.nodes, joint.inliner.expression
    bell, size = nodes.distribution.bell, len(nodes.slots)
    if is_short_normal(nodes) and len(free.slots) == nodes.slots.size:
        mu, tau = nodes.parameters
        precision = [[inline(tau[min(i, j) * size + max(i, j)]) for j in range(size)] for i in range(size)]
        factors = {factor: np.arange(factor.rows) for factor in joint.factors if factor.origin is nodes}
        normal = partial(_normal_log_density, precision, inline(as_expr(nodes.law().valid)))
        yield Prior(nodes, nodes.slots, [inline(mu[i]) for i in range(size)], precision, factors, normal)
    elif bell and (bounds := _bounds(free)) is not None:
        rows = np.searchsorted(nodes.slots[0], free.elements)
        first, *others = [take(parameter.expr, rows) for parameter in nodes.parameters]
        for part in joint.inliner.inline([Definition(np.arange(len(rows)), first)]):
            parameters = [part.expr, *[inline(take(other, part.slots)) for other in others]]
            centre, tightness = bell(*parameters)
            if bounds.ends:
                centre, tightness = _between(ends := bounds.take(part.slots), centre, tightness)
                centre -= transform.origin if (transform := scalar_transform(*ends)) else 0
            elements = free.elements[part.slots]
            factors = {
                factor: found
                for factor in joint.factors
                if factor.origin is nodes and len(found := np.isin(factor.subjects, elements).nonzero()[0])
            }
            restated: Callable[..., Expr] | None = None
            is_unbounded, entry = not (nodes.truncation.ends or nodes.censoring.ends), nodes.distribution
            if entry.shifts and is_unbounded:
                restated = partial(_shifted_log_density, entry, parameters[1:])
            elif (entry.shifts and bounds.ends and is_bell_shaped(nodes)) or (is_unbounded and not entry.located):
                whole = [take(f.expr, own) for f, own in factors.items() if np.array_equal(f.subjects[own], elements)]
                restated = partial(_nearly_normal_log_density, whole[0], tightness) if whole else None
            yield Prior(nodes, free.slots[None, part.slots], [centre], [[tightness]], factors, restated)


def _normal_log_density(precision: Matrix, valid: Expr, *deviations: Expr) -> Expr:
    root = Root(precision, np.zeros((len(deviations),) * 2).tolist(), ops.sqrt)
    squares = total(map(square, root.standardised(deviations, [0.0] * len(deviations))))
    return 0.5 * (total(map(log, root.pivots)) - squares) + ops.wall(valid)


def _shifted_log_density(entry: Distribution, others: list[Expr], deviation: Expr) -> Expr:
    law = entry.law(literal(0), *others)
    if transform := scalar_transform(*support(law)):
        return law.log_density(transform.value(deviation)) + transform.log_jacobian(deviation) + ops.wall(law.valid)
    return law.log_density(deviation) + ops.wall(law.valid)


def _nearly_normal_log_density(as_written: Expr, precision: Expr, deviation: Expr) -> Expr:
    """The coordinate of a gamma, beta or truncated normal effect becomes normal as its spread vanishes."""
    normal = 0.5 * log(precision) - 0.5 * precision * square(deviation) - ops.HALF_LOG_TWO_PI
    return ops.where(precision > _NEARLY_NORMAL, normal, as_written + ops.wall(precision > _LEAST_PRECISION))
