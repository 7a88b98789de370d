"""Draws an inclusion indicator with its coefficient integrated out, and then the coefficient (Geweke 1996).

One at a time, a coefficient that is switched off wanders over its prior, and is seldom where the data would take
it back. This needs only that the coefficient's conditional is normal at each value of the indicator.
"""

import math
from typing import NamedTuple

import numpy as np

from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.native.definitions import Definition
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.records import Integers, Packed, unpack_in
from pyjags_lite.native.runtime import (
    Pointer,
    normal,
    run,
    uniform,
)
from pyjags_lite.samplers.gibbs.conditional import Conditional, prepare
from pyjags_lite.samplers.gibbs.conjugate import NORMAL, Draws
from pyjags_lite.samplers.gibbs.enumeration import Weighing
from pyjags_lite.samplers.update import Declined, Update
from pyjags_lite.symbolic import loads, ops, walk
from pyjags_lite.symbolic.expr import LOAD


class _Plan(NamedTuple):
    indicators: Conditional
    coefficients: Conditional
    partners: Integers  # the stage of each indicator's coefficient


def _partners(joint: Joint, indicators: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """For each indicator, a coefficient that it multiplies or whose prior it chooses; -1 if there is none."""
    numbers = np.full((2, joint.graph.space.slots.size), -1)
    numbers[0, indicators], numbers[1, coefficients] = np.arange(len(indicators)), np.arange(len(coefficients))
    partners = np.full(len(indicators), -1)

    def pair(first: np.ndarray, second: np.ndarray) -> None:
        own, other = np.broadcast_arrays(numbers[0, first], numbers[1, second])
        partners[own[(own >= 0) & (other >= 0)]] = other[(own >= 0) & (other >= 0)]

    for factor in joint.factors:
        for leaf in loads([factor.expr]) if (numbers[1, factor.subjects] >= 0).any() else ():
            pair(leaf.array, factor.subjects)
    for node in walk(step.expr for step in [*joint.stored, *joint.factors] if isinstance(step, Definition)):
        if node.op is ops.mul:
            for a, b in (node.args, node.args[::-1]):
                for leaf in loads([b]) if a.op is LOAD and len(walk([b])) <= 3 else ():
                    pair(a.array, leaf.array)
                    pair(leaf.array, a.array)
    return partners


def propose(joint: Joint, indicator: Update, coefficient: Update) -> Update | Declined:
    """One update in place of an enumeration and a conjugate normal draw."""
    weighing, draws = indicator.plan.record, coefficient.plan.record
    if not (isinstance(weighing, Weighing) and isinstance(draws, Draws) and draws.family == NORMAL):
        return Declined("they are not an indicator and a normal coefficient")
    (switches,), (effects,) = indicator.moves, coefficient.moves
    assert switches.limits is not None
    one_at_a_time = weighing.conditional.stages == draws.conditional.stages == len(effects.slots)
    if (switches.limits.T != (0, 1)).any() or len(switches.slots) != len(effects.slots) or not one_at_a_time:
        return Declined("the indicators are not binary, with one coefficient each")
    partners = _partners(joint, switches.slots, effects.slots)
    if not np.array_equal(np.sort(partners), np.arange(len(partners))):
        return Declined("the indicators do not each switch one coefficient")
    reason = "each indicator is drawn with its normal coefficient integrated out, and then the coefficient"
    plan = _Plan(indicators=weighing.conditional, coefficients=draws.conditional, partners=partners)
    return Update("collapsed indicator", reason, [switches, effects], update, Packed(plan))


@native
def _integrated(
    state: Pointer, switch: Conditional, effect: Conditional, node: int, partner: int, value: float
) -> tuple[float, float, float]:
    """At one value of the indicator: the log density without the coefficient, and its mean and variance."""
    state[switch.nodes[node]] = value
    run(state, switch.body, node)
    prepare(state, effect, partner)
    a, b = effect.coefficients[partner], -effect.coefficients[effect.size + partner]
    mean, variance = a / (2 * b), 0.5 / b
    climb = b * (state[effect.nodes[partner]] - mean) ** 2  # from the current coefficient to the mode
    weight = switch.log_density[node] + climb + 0.5 * math.log(variance)
    return weight if weight < math.inf else -math.inf, mean, variance


@native
def update(state: Pointer, address: int) -> None:
    switch, effect, partners = unpack_in(state, address, _Plan)
    for node in range(switch.size):
        partner, before = partners[node], state[switch.nodes[node]]
        prepare(state, switch, node)
        stay = _integrated(state, switch, effect, node, partner, before)
        move = _integrated(state, switch, effect, node, partner, 1 - before)
        # Always proposing the other value mixes better than drawing between the two (Liu 1996).
        moves = uniform(state) < 0.95 * min(1.0, math.exp(move[0] - stay[0])) and move[0] > -math.inf
        mean, variance = (move[1], move[2]) if moves else (stay[1], stay[2])
        state[switch.nodes[node]] = 1 - before if moves else before
        draw = mean + math.sqrt(variance) * normal(state)
        if math.isfinite(draw):
            state[effect.nodes[partner]] = draw
        run(state, switch.refresh, node)
        run(state, effect.refresh, partner)
