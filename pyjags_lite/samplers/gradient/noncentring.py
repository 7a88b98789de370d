"""Takes the funnel out of a hierarchy, for weak and strong data alike.

An effect x has a prior of some centre and precision, which other nodes move. Suppose that all else says about it
what a normal likelihood exp(b x - h x^2 / 2) would. Then v, in

    x = (precision * centre + b) / (precision + h) + v / sqrt(precision + h),

is standard normal whatever the precision. h = 0 is the usual non-centred form and a large h the centred one.
The data often speak of a sum, gain * x + offset, such as a linear predictor or a recursion's next state. Then the
sum takes the place of x, which also removes the correlation between the effect and the rest of the sum.

Short multivariate normal effects go the same way, with matrices for the precision and h.
If the data are normal with one unknown precision, h and b are taken in proportion to it.
Any offset, h and b give an exact change of variables, so they are free to be tuned.

The prior is restated in x - centre, which v gives with all its digits. So a spread may be so small that x rounds to its
centre.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pyjags_lite.graph.density.densities import REAL, Factor, ParameterBlock
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.graph.density.transforms import binding, scalar_transform
from pyjags_lite.graph.nodes import Interval, Nodes, support
from pyjags_lite.native.definitions import Definition
from pyjags_lite.native.dependencies import CycleError, schedule
from pyjags_lite.native.emit import Write
from pyjags_lite.native.program import Statement
from pyjags_lite.samplers.gradient.objective import Summand
from pyjags_lite.samplers.gradient.offsets import View, find_view
from pyjags_lite.samplers.summed import Summed
from pyjags_lite.symbolic import INF, Expr, Facts, as_expr, literal, load, ops, take, total
from pyjags_lite.symbolic.ops import log, square

_DAMPINGS = (0.02, 0.15, 0.5, 1)
_LONGEST_STEP = 4.0  # in sds: further than this, a likelihood is seldom normal
_NORMAL_SHAPE = 1e9  # beyond it, a normal density is nearer to a gamma or beta one than its own rounded formula is
_MOST_SHAPE, _MOST_SPREADS = 1e13, 1e14  # for a prior that is not restated: summed over a group; from centre to zero
_LEAST_PRECISION = 1e-22  # of the log of a gamma or beta effect: a shape whose square is less is lost in shape - 1
_MEASURABLE, _MEASURABLE_PAST_BEND = 1e-6, 0.01  # the least share of an effect's precision that differences can find
_MOST_GROUPS = 64  # each takes a pass over the graph, and a generated file can have thousands
_LONGEST_EFFECT, _DRAWS_TO_TUNE = 4, 100

# Short vectors and matrices are nested sequences of expressions, or of arrays over draws and effects.
type Vector = Sequence[Any] | np.ndarray
type Matrix = Sequence[Vector] | np.ndarray


class _Root:
    """The Cholesky factor L of precision + h, as its entries below the diagonal and the reciprocals of those on it."""

    def __init__(self, precision: Matrix, h: Matrix, sqrt: Callable[[Any], Any]) -> None:
        self.below: list[list[Any]] = []
        self.spread: list[Any] = []
        self.pivots: list[Any] = []
        for i in range(len(h)):
            self.below.append(row := self.solve([precision[i][j] + h[i][j] for j in range(i)]))
            self.pivots.append(precision[i][i] + h[i][i] - _dot(row, row))
            self.spread.append(1 / sqrt(self.pivots[i]))

    def solve(self, x: Vector) -> list[Any]:
        y: list[Any] = []
        for i, entry in enumerate(x):
            y.append((entry - _dot(self.below[i], y)) * self.spread[i])
        return y

    def solve_transposed(self, x: Vector) -> list[Any]:
        y: list[Any] = []
        for i in reversed(range(len(x))):
            y.insert(0, (x[i] - _dot([row[i] for row in self.below[i + 1 :]], y)) * self.spread[i])
        return y

    def standardised(self, x: Vector, pull: Vector) -> list[Any]:
        """L'x - inverse(L) pull"""
        later = [_dot([row[i] for row in self.below[i + 1 :]], x[i + 1 :]) for i in range(len(x))]
        return [x[i] / self.spread[i] + later[i] - y for i, y in enumerate(self.solve(pull))]


def _dot(a: Vector, b: Vector) -> Any:
    return sum((x * y for x, y in zip(a, b, strict=True)), 0.0)


class _Prior(NamedTuple):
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


@dataclass(eq=False)
class Effects:
    """A group of effects. Its arrays of slots end in an axis over them; what is watched is as the data see it."""

    name: str
    replaced: np.ndarray
    coordinates: np.ndarray
    watched: np.ndarray  # rows for x - centre, the centre, the precision and the data's precision
    h: np.ndarray
    b: np.ndarray
    definitions: list[Definition]
    log_density: Expr  # the log Jacobian, and the prior if it is restated
    restates: dict[Factor, np.ndarray]
    description: Statement  # fills in the watched slots and the coordinates
    bend: Definition | None  # the curvature of a prior whose precision is no guide to that, as of a t
    resolved: Expr  # where updates of the model as written can run


def find_effects(joint: Joint, block: Sequence[ParameterBlock], summed: Summed) -> list[Effects]:
    """The groups in the block whose precision the block itself moves, which makes a funnel.

    No change of variables may read a node that is ``summed`` out: its last draw would steer the move, and bias it.
    """
    moved = joint.dependencies.descendants(*[free.slots for free in block])
    absent = joint.dependencies.descendants(*[free.slots for free in summed.free])
    priors = [
        prior
        for free in sorted(block, key=lambda free: -len(free.slots))[:_MOST_GROUPS]
        for prior in _priors(joint, free)
        if all(joint.is_current(slots) and not absent[slots].any() for slots in prior.link(View()).read())
    ]
    found = []
    for prior in sorted(priors, key=lambda prior: -prior.slots.size):
        spread = [entry for row in prior.precision for entry in row]
        # A model may scale standard effects itself, which leaves a funnel where the data are strong.
        worth_a_look = len(prior.slots) == 1 and (prior.slots.size > 2 or not spread[0].known)
        view = find_view(joint, prior.slots[0], absent) if worth_a_look else View()
        if any(moved[slots].any() for slots in Definition(prior.slots[0], total([*spread, view.gain])).read()):
            found.append((prior, view))
    links, effects = [prior.link(View()) for prior, _ in found], []
    excluded = absent | joint.dependencies.descendants(*[prior.slots.ravel() for prior, _ in found])
    summands, others = {expr for expr, _ in summed.factors}, np.isin(np.arange(len(moved)), joint.coordinates)
    others[np.concatenate([np.zeros(0, int), *[free.slots for free in block]])] = False
    by_others = joint.dependencies.descendants(others.nonzero()[0])
    for number, (prior, view) in enumerate(found):
        # Another update of what sets the spread would see x as it is rounded.
        is_shared = any(by_others[slots].any() for slots in prior.link(View(), centre=False).read())
        if is_shared or not all(factor.expr in summands for factor in prior.factors):
            prior = prior._replace(restated=None)
        links[number] = prior.link(view)
        try:
            schedule([*joint.stored, *links], joint.graph.space.slots.size)
        except CycleError:  # two effects cannot each be measured from the other
            links[number] = prior.link(view := find_view(joint, prior.slots[0], excluded))
        effects.append(_effects(joint, prior, view, _data_precision(joint, prior, excluded)))
    return effects


def rescaled_factors(summands: Sequence[Summand], effects: Sequence[Effects]) -> list[Summand]:
    """The density in the new coordinates."""
    kept: dict[Expr, np.ndarray] = {}
    for group in effects:
        for factor, rows in group.restates.items():
            kept.setdefault(factor.expr, np.ones(factor.rows, bool))[rows] = False
    left = [(expr, rows) for expr, rows in summands if expr not in kept]
    left += [(take(expr, marks.nonzero()[0]), int(marks.sum())) for expr, marks in kept.items() if marks.any()]
    return [*left, *[(group.log_density, group.description.rows) for group in effects]]


def keeps_a_funnel(joint: Joint, block: Sequence[ParameterBlock], effects: Sequence[Effects]) -> bool:
    """Whether some effects need rescaling and cannot have it: their bounds move, say, or read a summed-out node."""
    moved = joint.dependencies.descendants(*[free.slots for free in block])
    rescaled = np.concatenate([np.zeros(0, int), *[group.replaced.ravel() for group in effects]])
    for free in sorted(block, key=lambda free: -len(free.slots))[:_MOST_GROUPS]:
        nodes = free.nodes
        if (nodes.distribution.bell or _is_short_normal(nodes)) and not np.isin(free.slots, rescaled).all():
            spread = joint.inliner.expression(nodes.parameters[1].expr)
            if any(moved[slots].any() for slots in Definition(free.slots, spread).read()):
                return True
    return False


def _data_precision(joint: Joint, prior: _Prior, excluded: np.ndarray) -> Expr:
    """The precision that all the observations below the effects share, or 1."""
    below = joint.dependencies.descendants(prior.slots.ravel())
    origins = {factor.origin for factor in joint.factors if factor.observed and below[factor.slots].any()}
    found = {
        joint.inliner.expression(nodes.parameters[1].expr)
        if isinstance(nodes, Nodes) and _states_its_precision(nodes)
        else literal(1)
        for nodes in origins
    }
    precision = found.pop() if len(found) == 1 else literal(1)
    reads = Definition(prior.slots[0], precision).read()
    usable = (
        precision.rows == 1
        and not precision.known
        and all(joint.is_current(slots) and not excluded[slots].any() for slots in reads)
    )
    return precision if usable else literal(1)


def _is_short_normal(nodes: Nodes) -> bool:
    return nodes.distribution.name == "dmnorm" and len(nodes.slots) <= _LONGEST_EFFECT


def _states_its_precision(nodes: Nodes) -> bool:
    """As its second parameter."""
    bell, parameters = nodes.distribution.bell, [parameter.expr for parameter in nodes.parameters]
    return bell is not None and nodes.distribution.located and bell(*parameters)[1] is parameters[1]


def _is_bell_shaped(nodes: Nodes) -> bool:
    entry = nodes.distribution
    return entry.multivariate or not entry.located or (len(nodes.parameters) == 2 and _states_its_precision(nodes))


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


def _priors(joint: Joint, free: ParameterBlock) -> Iterator[_Prior]:
    nodes, inline = free.nodes, joint.inliner.expression
    bell, size = nodes.distribution.bell, len(nodes.slots)
    if _is_short_normal(nodes) and len(free.slots) == nodes.slots.size:
        mu, tau = nodes.parameters
        precision = [[inline(tau[min(i, j) * size + max(i, j)]) for j in range(size)] for i in range(size)]
        factors = {factor: np.arange(factor.rows) for factor in joint.factors if factor.origin is nodes}
        normal = partial(_normal_log_density, precision, inline(as_expr(nodes.law().valid)))
        yield _Prior(nodes, nodes.slots, [inline(mu[i]) for i in range(size)], precision, factors, normal)
    elif bell and (bounds := _bounds(free)) is not None:
        rows = np.searchsorted(nodes.slots[0], free.elements)
        first, *others = [take(parameter.expr, rows) for parameter in nodes.parameters]
        for part in joint.inliner.inline([Definition(np.arange(len(rows)), first)]):
            parameters = [part.expr, *[inline(take(other, part.slots)) for other in others]]
            centre, tightness = bell(*parameters)
            if bounds.ends:
                centre, tightness = _between(own := bounds.take(part.slots), centre, tightness)
                centre -= transform.origin if (transform := scalar_transform(*own)) else 0
            factors = {
                factor: found
                for factor in joint.factors
                if factor.origin is nodes
                and len(found := np.isin(factor.subjects, free.elements[part.slots]).nonzero()[0])
            }
            restated = _restated(nodes, parameters, tightness, load(free.slots[part.slots], REAL))
            yield _Prior(nodes, free.slots[None, part.slots], [centre], [[tightness]], factors, restated)


def _normal_log_density(precision: Matrix, valid: Expr, *deviations: Expr) -> Expr:
    root = _Root(precision, np.zeros((len(deviations),) * 2).tolist(), ops.sqrt)
    squares = total(map(square, root.standardised(deviations, [0.0] * len(deviations))))
    return 0.5 * (total(map(log, root.pivots)) - squares) + ops.wall(valid)


def _restated(nodes: Nodes, parameters: list[Expr], precision: Expr, coordinate: Expr) -> Callable[[Expr], Expr] | None:
    entry = nodes.distribution

    def log_density(at: list[Expr], u: Expr) -> Expr:
        law = entry.law(*at)
        transform = scalar_transform(*support(law))
        found = law.log_density(transform.value(u)) + transform.log_jacobian(u) if transform else law.log_density(u)
        return found + ops.wall(law.valid)

    def by_shape(deviation: Expr) -> Expr:
        normal = 0.5 * log(precision) - 0.5 * precision * square(deviation) - ops.HALF_LOG_TWO_PI
        exact = log_density(parameters, coordinate) + ops.wall(precision > _LEAST_PRECISION)
        return ops.where(precision > _NORMAL_SHAPE, normal, exact)

    if nodes.truncation.ends or nodes.censoring.ends or entry.located != entry.shifts:
        return None
    return partial(log_density, [literal(0), *parameters[1:]]) if entry.located else by_shape


def _effects(joint: Joint, prior: _Prior, view: View, weight: Expr) -> Effects:
    gain, offset = view
    size, count = prior.slots.shape

    def new(*shape: int) -> np.ndarray:
        return joint.graph.space.slots.new(int(np.prod(shape)) * count, 0).reshape(*shape, count)

    coordinates, watched, h_slots, b = new(size), new(size * (size + 2) + 1), new(size, size), new(size)
    finite, at_least_zero = Facts(finite=True), Facts(0, finite=True)
    h = [[weight * load(h_slots[i, j], at_least_zero if i == j else finite) for j in range(size)] for i in range(size)]
    root = _Root(prior.precision, [[square(gain) * entry for entry in row] for row in h], ops.sqrt)
    seen = [gain * centre + offset for centre in prior.centre]
    pull = [gain * (weight * load(b[i], finite) - _dot(h[i], seen)) for i in range(size)]
    deviations = root.solve_transposed([y + load(v, REAL) for y, v in zip(root.solve(pull), coordinates, strict=True)])
    definitions, found = [], []
    for slots, centre, deviation in zip(prior.slots, prior.centre, deviations, strict=True):
        definitions.append(Definition(slots, centre + deviation))
        # While x is what the coordinates give, they know it to more digits than it has.
        x = load(slots, REAL)
        found.append(ops.where(abs(x - centre - deviation) <= 1e-15 * abs(x), deviation, x - centre))
    described = [
        *[gain * part for part in found],
        *seen,
        *[entry / square(gain) for row in prior.precision for entry in row],
    ]
    writes = zip((*watched, *coordinates), [*described, weight, *root.standardised(found, pull)], strict=True)
    own = prior.restated(*deviations) if prior.restated else ops.wall(prior.is_resolved())
    bend = None
    if prior.restated and not _is_bell_shaped(prior.nodes):
        step = 1e-3 * root.spread[0]
        below, here, above = (prior.restated(deviations[0] + sign * step) for sign in (-1, 0, 1))
        bend = Definition(new(1)[0], (2 * here - below - above) / square(gain * step))
    return Effects(
        name=prior.nodes.variable.name,
        replaced=prior.slots,
        coordinates=coordinates,
        watched=watched,
        h=h_slots,
        b=b,
        definitions=definitions,
        log_density=own - 0.5 * total(map(log, root.pivots)),
        restates=prior.factors if prior.restated else {},
        description=Statement(count, [Write(load(slots), value) for slots, value in writes]),
        bend=bend,
        resolved=prior.is_resolved(margin=1e4),
    )


def _unpacked(effects: Effects, watched: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """x - centre, the centre, the precision and the data's precision, each ending in (draw, effect)."""
    size = len(effects.b)
    rows = watched.reshape(len(watched), size * (size + 2) + 1, -1).swapaxes(0, 1)
    precision = rows[2 * size : -1].reshape(size, size, *rows.shape[1:])
    return rows[:size], rows[size : 2 * size], precision, rows[-1]


def log_precisions(effects: Effects, watched: np.ndarray) -> np.ndarray:
    """The mean for each draw."""
    return np.log(_unpacked(effects, watched)[2][0, 0]).mean(axis=1)


def measured_h(effects: Effects, values: np.ndarray, curvature: np.ndarray) -> np.ndarray | None:
    """From minus the Hessian in the coordinates, what all but the prior adds to the precision of x.

    None where the spread is so small that this is lost in the error of the differences.
    """
    _, _, precision, weight = _unpacked(effects, values[effects.watched.ravel()][None])
    precision = precision[:, :, 0].T
    own = values[effects.bend.slots, None, None] if effects.bend else precision
    try:
        root = np.linalg.cholesky(precision + (weight * values[effects.h]).T)
        sizes, axes = np.linalg.eigh(root @ (curvature.T + curvature.T.mT) / 2 @ root.mT - own)
    except np.linalg.LinAlgError:
        return values[effects.h]
    is_lost = abs(sizes).max(axis=1) < (_MEASURABLE_PAST_BEND if effects.bend else _MEASURABLE) * np.trace(precision.T)
    h = np.nan_to_num((axes * np.maximum(sizes, 0)[:, None] @ axes.mT).T / weight, posinf=0, neginf=0)
    return None if is_lost.all() else np.where(is_lost, 0, h)


def _to_conditional_mean(
    some: tuple[np.ndarray, ...], slopes: np.ndarray, old: np.ndarray, h: np.ndarray
) -> np.ndarray:
    """Newton's step from each draw of x. It averages zero, and cancels most of the draws' noise."""
    (_, _, precision, weight), slopes = some, slopes.swapaxes(0, 1)
    before, root = (_Root(precision, weight * part[:, :, None], np.sqrt) for part in (old, h))
    in_x = [slope / before.spread[i] + _dot(before.below[i], slopes[:i]) for i, slope in enumerate(slopes)]
    return np.nan_to_num(root.solve_transposed(np.clip(root.solve(in_x), -_LONGEST_STEP, _LONGEST_STEP)))


def _fit(some: tuple[np.ndarray, ...], steps: np.ndarray | float, h: np.ndarray) -> tuple[float, np.ndarray]:
    """The b that centres the coordinates, and how well a constant normal law then describes them."""
    deviation, centre, precision, weight = some
    root, push = _Root(precision, weight * h[:, :, None], np.sqrt), _push(centre, weight, h)
    covariance = np.array([root.solve_transposed(root.solve(unit)) for unit in np.eye(len(h))])
    rest = deviation + steps + (covariance * push).sum(axis=1)
    b = np.linalg.solve((weight**2 * covariance).sum(axis=2).T, (weight * rest).sum(axis=1).T[..., None])[..., 0].T
    v = np.array(root.standardised(deviation, weight * b[:, None] - push))
    return np.log(root.pivots).mean(axis=1).sum() - np.log((v**2).mean(axis=1) + 1e-300).sum(), b


def _push(centre: np.ndarray, weight: np.ndarray, h: np.ndarray) -> np.ndarray:
    return weight * (h[:, :, None] * centre).sum(axis=1)


def retune(
    effects: Effects,
    values: np.ndarray,
    watched: np.ndarray,
    h: np.ndarray | None,
    slopes: np.ndarray | None,
    search: bool,
) -> np.ndarray:
    """Choose h and b from draws of the watched slots, and return those draws' new coordinates.

    The measured h overstates what is known of effects that can trade off against one another, so a ``search`` scales
    it by whichever factor makes the new coordinates most nearly independent of the precision. Where few draws show
    what the data say, the ``slopes`` at them are used as well. With no h, the draws show nothing.
    """
    every = 1 + len(watched) // _DRAWS_TO_TUNE
    best, some = -np.inf, _unpacked(effects, watched[::every])
    with np.errstate(all="ignore"):
        if h is not None:
            steps = 0.0 if slopes is None else _to_conditional_mean(some, slopes[::every], values[effects.h], h)
            for damping in _DAMPINGS if search else (1,):
                with suppress(np.linalg.LinAlgError):
                    score, b = _fit(some, steps, damping * h)
                    if score > best and np.isfinite(b).all():
                        best, values[effects.h], values[effects.b] = score, damping * h, b
        deviation, centre, precision, weight = _unpacked(effects, watched)
        root = _Root(precision, weight * values[effects.h][:, :, None], np.sqrt)
        pull = weight * values[effects.b][:, None] - _push(centre, weight, values[effects.h])
        return np.hstack(root.standardised(deviation, pull))
