"""Exact Gibbs draws for discrete nodes with few possible values, by weighing every one."""

import math
from typing import NamedTuple

from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.records import Doubles, Packed, Table, unpack_in
from pyjags_lite.native.runtime import (
    Pointer,
    at,
    run,
    uniform,
)
from pyjags_lite.samplers.gibbs import change_points
from pyjags_lite.samplers.gibbs.conditional import Conditional, Share, compile_conditional, prepare
from pyjags_lite.samplers.gibbs.neighbourhood import Neighbourhood
from pyjags_lite.samplers.update import Declined, Update

_MOST_ORDERED_VALUES = 20  # beyond which slice sampling is cheaper; categories have no order to slice along


class Weighing(NamedTuple):
    conditional: Conditional
    sides: change_points.Sides
    values: int
    lower: Doubles
    upper: Doubles
    weights: Table  # (node, value)
    current: Table  # each node's value before the update


def propose(around: Neighbourhood, shares: list[Share]) -> Update | Declined:
    free = around.free
    if free.limits is None:
        return Declined("it is continuous")
    values = (free.limits[1] - free.limits[0]).max() + 1
    if values > _MOST_ORDERED_VALUES and not (
        free.nodes.distribution.arrays and not free.nodes.distribution.multivariate
    ):
        return Declined("it has too many possible values to list")
    slots = around.joint.graph.space.slots
    sides, others = change_points.split_off(around, shares, int(values))
    plan = Weighing(
        conditional=compile_conditional(around, others),
        sides=sides,
        values=int(values),
        lower=free.limits[0],
        upper=free.limits[1],
        weights=Table.new(slots, int(values) * len(free.slots)),
        current=Table.new(slots, len(free.slots)),
    )
    reason, packed = f"it has at most {values:g} possible values", Packed(plan)
    if not sides.terms:
        return Update("enumeration", reason, [free], update, packed, passes=values)
    passes = 1 + (values - 1) * plan.conditional.body.work / packed.work
    return Update("enumeration", f"{reason}, which running sums weigh together", [free], update, packed, passes=passes)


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
    plan = unpack_in(state, address, Weighing)
    conditional, lower, upper = plan.conditional, plan.lower, plan.upper
    nodes, bounds, log_density = conditional.nodes, conditional.bounds, conditional.log_density
    for stage in range(conditional.stages):
        members = range(bounds[stage], bounds[stage + 1])
        prepare(state, conditional, stage)
        if plan.sides.terms:
            change_points.weigh(state, plan.sides, stage, bounds[stage], bounds[stage + 1])
        for node in members:
            plan.current[node] = state[nodes[node]]
        for value in range(plan.values):
            for node in members:
                state[nodes[node]] = lower[node] + value if lower[node] + value < upper[node] else upper[node]
            run(state, conditional.body, stage)
            for node in members:
                cell = node * plan.values + value
                weight = log_density[node] + (plan.sides.up_to[cell] if plan.sides.terms else 0.0)
                plan.weights[cell] = weight if lower[node] + value <= upper[node] and weight < math.inf else -math.inf
        for node in members:
            weights, top = at(plan.weights, node * plan.values), -math.inf
            for value in range(plan.values):
                top = weights[value] if weights[value] > top else top
            for value in range(plan.values):
                gap = weights[value] - top
                weights[value] = 1.0 if gap == 0 else math.exp(gap) if gap > -745 else 0.0
            chosen = choose(state, weights, plan.values)
            state[nodes[node]] = lower[node] + chosen if chosen >= 0 else plan.current[node]
        run(state, conditional.refresh, stage)
