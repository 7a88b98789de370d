"""Plans one sweep that moves every free node. Each pass takes a plan and returns it with more nodes given a method."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from pyjags_lite.graph.density.densities import ParameterBlock
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.samplers.gibbs import conjugate, conjugate_arrays, enumeration, exchange, indicators, slicing
from pyjags_lite.samplers.gibbs.conditional import shares
from pyjags_lite.samplers.gibbs.neighbourhood import Neighbourhood
from pyjags_lite.samplers.gradient import hamiltonian
from pyjags_lite.samplers.gradient.beside import guarded
from pyjags_lite.samplers.gradient.wide_counts import occasional
from pyjags_lite.samplers.marginal import sum_out
from pyjags_lite.samplers.modes import hops
from pyjags_lite.samplers.modes.space import SearchSpace
from pyjags_lite.samplers.normal import normal_block
from pyjags_lite.samplers.plan import Options, Plan, without
from pyjags_lite.samplers.summed import Summed
from pyjags_lite.samplers.ties import tied_moves
from pyjags_lite.samplers.update import Declined, Update
from pyjags_lite.symbolic.batches import number_distinct, split_rows

Pass = Callable[[Plan], Plan]


def gibbs_updates(joint: Joint, groups: Iterable[ParameterBlock], only_conjugate: bool = False) -> list[Update]:
    """Updates of one node at a time, or of conditionally independent nodes in lockstep."""
    updates: list[Update] = []
    for free in groups:
        if not isinstance(whole := conjugate_arrays.propose(joint, free), Declined):
            updates.append(whole)
            continue
        around = Neighbourhood(joint, free)
        found = list(shares(around))
        classes = split_rows(*number_distinct(conjugate.families(around, found)))
        if len(classes) > 1:
            updates += gibbs_updates(joint, [around.free.take(rows) for rows in classes], only_conjugate)
            continue
        offer = (conjugate if free.limits is None else enumeration).propose(around, found)
        if not isinstance(offer, Declined):
            updates.append(offer)
        elif not only_conjugate:
            updates.append(slicing.propose(around, found, offer.reason))
    return updates


def is_conjugate(joint: Joint) -> bool:
    """Whether every node has an exact draw. It plans no further than the first that has none."""
    return all(update.is_conjugate for free in joint.free for update in gibbs_updates(joint, [free]))


def _discrete(groups: Iterable[ParameterBlock]) -> list[ParameterBlock]:
    return [free for free in groups if free.limits is not None]


def _smooth(plan: Plan) -> list[ParameterBlock]:
    return without([free for free in plan.left if free.limits is None], hamiltonian.rough_slots(plan.joint))


def _neighbours(joint: Joint, groups: Iterable[ParameterBlock]) -> np.ndarray:
    """Marks what shares a factor with these nodes."""
    return joint.dependencies.ancestors(joint.dependencies.descendants(*[free.slots for free in groups]).nonzero()[0])


def _sum_out(plan: Plan) -> Plan:
    summed = sum_out(plan.joint, _discrete(plan.joint.free), plan.counts)
    for free, why in summed.declined:
        plan = plan.declining("summed out", [free], why)
    return replace(plan, summed=summed).taking(summed.free)


def _take_smooth(plan: Plan) -> Plan:
    """Discrete neighbours change a node's conditional at every sweep. An exact draw follows that; a metric cannot."""
    block = _smooth(plan)
    if rough := without([free for free in plan.left if free.limits is None], plan.marks(block)):
        why = Declined("they reach the density through a comparison, rounding or a subscript, which has no gradient")
        plan = plan.declining(hamiltonian.METHOD, rough, why)
    if discrete := _discrete(plan.left):
        shaken = _neighbours(plan.joint, discrete) & ~_neighbours(plan.joint, [*plan.summed.free, *plan.counts])
        plan = plan.adding(gibbs_updates(plan.joint, without(block, ~shaken), only_conjugate=True))
        block = without(block, ~plan.marks(plan.left))
    return replace(plan, block=block).taking(block)


def _move_tied(plan: Plan) -> Plan:
    tied = tied_moves.propose(plan.joint, without(_discrete(plan.joint.free), plan.marks(plan.summed.free)))
    return replace(plan.also(tied.updates), left=without(plan.left, tied.bound))


def _update_singly(plan: Plan) -> Plan:
    return replace(plan.also(gibbs_updates(plan.joint, [*plan.left, *plan.summed.truncation_bounds])), left=[])


def _exchange(plan: Plan) -> Plan:
    offers = [exchange.propose(plan.joint, terms) for terms in plan.joint.sums]
    return plan.also([offer for offer in offers if not isinstance(offer, Declined)])


def _pair_indicators(plan: Plan) -> Plan:
    """Replace each indicator's update and its coefficient's by one of both."""
    for pair in itertools.permutations(plan.gibbs, 2):
        if not isinstance(both := indicators.propose(plan.joint, *pair), Declined):
            rest = _pair_indicators(replace(plan, gibbs=[update for update in plan.gibbs if update not in pair]))
            return replace(rest, gibbs=[both, *rest.gibbs])
    return plan


def _slice_counts(plan: Plan) -> Plan:
    return plan.also([occasional(update) for update in gibbs_updates(plan.joint, plan.counts)])


def _integrate_normals(plan: Plan) -> Plan:
    summed = normal_block.propose(plan.joint, plan.block, plan.summed, plan.options.factorisation_work)
    if isinstance(summed, Declined):
        return plan.declining("integrated out", normal_block.candidates(plan.block), summed)
    return replace(plan, summed=summed, block=without(plan.block, plan.marks(summed.free)))


def _follow_gradient(plan: Plan) -> Plan:
    if not (plan.block or plan.counts or plan.summed.free):
        return plan
    return replace(plan, hamiltonian=hamiltonian.propose(plan.joint, plan.block, plan.counts, plan.summed))


# In this order. A pass of GIBBS_PASSES runs under both settings of ``samplers``.
_BEFORE_GIBBS: list[Pass] = [_sum_out, _take_smooth]
GIBBS_PASSES: list[Pass] = [_move_tied, _update_singly, _exchange]
_AFTER_GIBBS: list[Pass] = [_pair_indicators, _slice_counts, _integrate_normals, _follow_gradient]


def _blank(joint: Joint) -> Plan:
    return Plan(joint, joint.free, Summed([(factor.expr, factor.rows) for factor in joint.factors]))


def _through(passes: Iterable[Pass], plan: Plan) -> Plan:
    for one in passes:
        plan = one(plan)
    return plan


def gibbs_plan(joint: Joint) -> Plan:
    """Leaves the model as written, and uses no gradients."""
    return _through(GIBBS_PASSES, _blank(joint))


def gradient_plan(joint: Joint, options: Options) -> Plan:
    """Sums out what can be, moves what is smooth by its gradient, and leaves the rest to Gibbs updates."""
    counts = without(_discrete(joint.free), ~np.isin(np.arange(joint.graph.space.slots.size), options.wide_counts))
    plan = replace(_blank(joint), options=options, counts=counts).taking(counts)
    return _through([*_BEFORE_GIBBS, *GIBBS_PASSES, *_AFTER_GIBBS], plan)


def with_gibbs_beside(plan: Plan) -> Plan:
    """Adds moves of one node at a time to a Hamiltonian update that meets walls or sharp curves."""
    assert plan.hamiltonian
    moved = [*plan.hamiltonian.moves, *plan.summed.free]
    return plan.also(guarded(plan.joint, plan.hamiltonian.effects, lambda joint: gibbs_updates(joint, moved)))


def with_hops(plan: Plan, components: int) -> Plan:
    """Adds hops between modes, with room for a mixture of so many components."""
    space = SearchSpace.of(plan)
    assert space
    return replace(plan, hops=hops.propose(space, components), options=plan.options._replace(components=components))
