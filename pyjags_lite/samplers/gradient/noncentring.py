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

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pyjags_lite.graph.density.densities import REAL, Factor, ParameterBlock
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.graph.nodes import Nodes
from pyjags_lite.native.definitions import Definition
from pyjags_lite.native.dependencies import CycleError, schedule
from pyjags_lite.native.emit import Write
from pyjags_lite.native.program import Statement
from pyjags_lite.samplers.gradient.effect_priors import (
    Prior,
    is_bell_shaped,
    is_short_normal,
    priors_of,
    states_its_precision,
)
from pyjags_lite.samplers.gradient.objective import Summand
from pyjags_lite.samplers.gradient.offsets import View, find_view
from pyjags_lite.samplers.gradient.short_matrices import Root, dot
from pyjags_lite.samplers.summed import Summed
from pyjags_lite.symbolic import Expr, Facts, literal, load, ops, take, total
from pyjags_lite.symbolic.ops import log, square

_MOST_GROUPS = 64  # each takes a pass over the graph, and a generated file can have thousands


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
        for prior in priors_of(joint, free)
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
        if (nodes.distribution.bell or is_short_normal(nodes)) and not np.isin(free.slots, rescaled).all():
            spread = joint.inliner.expression(nodes.parameters[1].expr)
            if any(moved[slots].any() for slots in Definition(free.slots, spread).read()):
                return True
    return False


def _data_precision(joint: Joint, prior: Prior, excluded: np.ndarray) -> Expr:
    """The precision that all the observations below the effects share, or 1."""
    below = joint.dependencies.descendants(prior.slots.ravel())
    origins = {factor.origin for factor in joint.factors if factor.observed and below[factor.slots].any()}
    found = {
        joint.inliner.expression(nodes.parameters[1].expr)
        if isinstance(nodes, Nodes) and states_its_precision(nodes)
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


def _effects(joint: Joint, prior: Prior, view: View, weight: Expr) -> Effects:
    gain, offset = view
    size, count = prior.slots.shape

    def new(*shape: int) -> np.ndarray:
        return joint.graph.space.slots.new(int(np.prod(shape)) * count, 0).reshape(*shape, count)

    coordinates, watched, h_slots, b = new(size), new(size * (size + 2) + 1), new(size, size), new(size)
    finite, at_least_zero = Facts(finite=True), Facts(0, finite=True)
    h = [[weight * load(h_slots[i, j], at_least_zero if i == j else finite) for j in range(size)] for i in range(size)]
    root = Root(prior.precision, [[square(gain) * entry for entry in row] for row in h], ops.sqrt)
    seen = [gain * centre + offset for centre in prior.centre]
    pull = [gain * (weight * load(b[i], finite) - dot(h[i], seen)) for i in range(size)]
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
    if prior.restated and not is_bell_shaped(prior.nodes):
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
