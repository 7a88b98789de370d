"""Draws an inclusion indicator with its coefficient integrated out, and then the coefficient (Geweke 1996).

One at a time, a coefficient that is switched off wanders over its prior, and is seldom where the data would take
it back. This needs only that the coefficient's conditional is normal at each value of the indicator.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pyjags_lite.graph.joint import Joint
from pyjags_lite.native.definitions import Definition
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.runtime import Packed, Pointer, Word, normal, run, slots, uniform, unpack, words
from pyjags_lite.samplers.gibbs.conditional import Conditional, prepare
from pyjags_lite.samplers.update import Declined, Update
from pyjags_lite.symbolic import loads, ops, walk
from pyjags_lite.symbolic.expr import LOAD


class _Plan(NamedTuple):
    indicators: Word
    coefficients: Word
    partners: Word  # the stage of each indicator's coefficient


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
    switches, effects = indicator.moves[0], coefficient.moves[0]
    if (indicator.method, coefficient.method) != ("enumeration", "conjugate normal") or switches.limits is None:
        return Declined("they are not an indicator and a normal coefficient")
    conditionals = [update.plan.record[0] for update in (indicator, coefficient)]
    one_at_a_time = all(packed.record.stages == len(effects.slots) for packed in conditionals)
    if (switches.limits.T != (0, 1)).any() or len(switches.slots) != len(effects.slots) or not one_at_a_time:
        return Declined("the indicators are not binary, with one coefficient each")
    partners = _partners(joint, switches.slots, effects.slots)
    if not np.array_equal(np.sort(partners), np.arange(len(partners))):
        return Declined("the indicators do not each switch one coefficient")
    reason = "each indicator is drawn with its normal coefficient integrated out, and then the coefficient"
    return Update(
        "collapsed indicator",
        reason,
        [switches, effects],
        update,
        Packed(_Plan(conditionals[0], conditionals[1], partners)),
    )


@native
def _integrated(
    state: Pointer, switch: Conditional, effect: Conditional, node: int, partner: int, value: float
) -> tuple[float, float, float]:
    """At one value of the indicator: the log density without the coefficient, and its mean and variance."""
    state[slots(switch.nodes)[node]] = value
    run(state, switch.body, node)
    prepare(state, effect, partner)
    a, b = state[effect.coefficients + partner], -state[effect.coefficients + effect.count + partner]
    mean, variance = a / (2 * b), 0.5 / b
    climb = b * (state[slots(effect.nodes)[partner]] - mean) ** 2  # from the current coefficient to the mode
    weight = state[switch.log_density + node] + climb + 0.5 * math.log(variance)
    return weight if weight < math.inf else -math.inf, mean, variance


@native
def update(state: Pointer, address: int) -> None:
    plan = unpack(address, _Plan)
    switch, effect = unpack(plan.indicators, Conditional), unpack(plan.coefficients, Conditional)
    for node in range(switch.count):
        partner, before = words(plan.partners)[node], state[slots(switch.nodes)[node]]
        prepare(state, switch, node)
        stay = _integrated(state, switch, effect, node, partner, before)
        move = _integrated(state, switch, effect, node, partner, 1 - before)
        # Always proposing the other value mixes better than drawing between the two (Liu 1996).
        moves = uniform(state) < 0.95 * min(1.0, math.exp(move[0] - stay[0])) and move[0] > -math.inf
        mean, variance = (move[1], move[2]) if moves else (stay[1], stay[2])
        state[slots(switch.nodes)[node]] = 1 - before if moves else before
        draw = mean + math.sqrt(variance) * normal(state)
        if math.isfinite(draw):
            state[slots(effect.nodes)[partner]] = draw
        run(state, switch.refresh, node)
        run(state, effect.refresh, partner)
