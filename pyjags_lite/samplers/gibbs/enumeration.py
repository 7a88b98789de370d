"""Exact Gibbs draws for discrete nodes with few possible values, by weighing every one."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.runtime import Packed, Pointer, Word, at, doubles, run, slots, uniform, unpack, words
from pyjags_lite.samplers.gibbs.conditional import Conditional, Share, compile_conditional, prepare
from pyjags_lite.samplers.gibbs.neighbourhood import Neighbourhood
from pyjags_lite.samplers.update import Declined, Update

_MOST_ORDERED_VALUES = 20  # beyond which slice sampling is cheaper; categories have no order to slice along


class _Plan(NamedTuple):
    conditional: Word
    values: Word
    limits: Word
    weights: Word  # the first slot of (node, value), with each node's current value after its weights


def propose(around: Neighbourhood, shares: list[Share]) -> Update | Declined:
    free = around.free
    if free.limits is None:
        return Declined("it is continuous")
    values = (free.limits[1] - free.limits[0]).max() + 1
    if values > _MOST_ORDERED_VALUES and not (
        free.nodes.distribution.arrays and not free.nodes.distribution.multivariate
    ):
        return Declined("it has too many possible values to list")
    conditional = compile_conditional(around, [(share, share.terms) for share in shares])
    weights = around.joint.graph.space.slots.reserve((int(values) + 1) * len(free.slots), 0)
    plan = _Plan(conditional, int(values), np.ascontiguousarray(free.limits), weights)
    return Update("enumeration", f"it has at most {values:g} possible values", [free], update, Packed(plan))


@native
def choose(state: Pointer, weights: Pointer, count: int) -> int:
    """A position with probability proportional to its weight; -1 if none has any."""
    total, last = 0.0, -1
    for position in range(count):
        total += weights[position]
        if weights[position] > 0:
            last = position
    if last <= 0 or weights[last] == total:
        return last
    remaining, chosen = total * uniform(state), 0
    for position in range(last):
        remaining -= weights[position]
        chosen += remaining >= 0
    return chosen


@native
def update(state: Pointer, address: int) -> None:
    plan = unpack(address, _Plan)
    conditional = unpack(plan.conditional, Conditional)
    nodes, bounds, log_density = slots(conditional.nodes), words(conditional.bounds), at(state, conditional.log_density)
    lower, upper, stride = doubles(plan.limits), at(doubles(plan.limits), conditional.count), plan.values + 1
    for stage in range(conditional.stages):
        members = range(bounds[stage], bounds[stage + 1])
        prepare(state, conditional, stage)
        for node in members:
            state[plan.weights + node * stride + plan.values] = state[nodes[node]]
        for value in range(plan.values):
            for node in members:
                state[nodes[node]] = lower[node] + value if lower[node] + value < upper[node] else upper[node]
            run(state, conditional.body, stage)
            for node in members:
                possible = lower[node] + value <= upper[node] and log_density[node] < math.inf
                state[plan.weights + node * stride + value] = log_density[node] if possible else -math.inf
        for node in members:
            weights, top = at(state, plan.weights + node * stride), -math.inf
            for value in range(plan.values):
                top = weights[value] if weights[value] > top else top
            for value in range(plan.values):
                gap = weights[value] - top
                weights[value] = 1.0 if gap == 0 else math.exp(gap) if gap > -745 else 0.0
            chosen = choose(state, weights, plan.values)
            state[nodes[node]] = lower[node] + chosen if chosen >= 0 else weights[plan.values]
        run(state, conditional.refresh, stage)
