"""Metropolis moves that pass some amount between two counts of a sum, and so keep its total.

One count of each sum is whatever the others leave, and every other update trades with that one. If data pin it, or
it is nearly always zero, only these moves get anywhere.
"""

import math
from typing import NamedTuple

import numpy as np

from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.program import Program
from pyjags_lite.native.records import Doubles, Integers, Packed, Rows, SlotList, Table, unpack_in
from pyjags_lite.native.runtime import (
    Pointer,
    exponential,
    run,
    uniform,
)
from pyjags_lite.samplers.gibbs.neighbourhood import Units
from pyjags_lite.samplers.update import Declined, Update


class _Sum(NamedTuple):
    first: int  # of its members
    size: int


class _Plan(NamedTuple):
    stages: int
    bounds: Integers
    sums: Rows[_Sum]
    members: SlotList
    lower: Doubles
    upper: Doubles
    tries: int
    log_density: Table  # this and the next four have an entry for each sum
    before: Table
    givers: Table
    takers: Table
    amounts: Table
    body: Program


def propose(joint: Joint, terms: np.ndarray) -> Update | Declined:
    """``terms`` has a column of slots for each sum."""
    limits = np.full((joint.graph.space.slots.size, 2), np.nan)
    groups = [free for free in joint.free if free.limits is not None and np.isin(free.slots, terms).any()]
    for free in groups:
        limits[free.slots] = np.asarray(free.limits).T
    movable = ~np.isnan(limits[terms.T, 0])
    movable &= movable.sum(axis=1, keepdims=True) > 1
    members, sizes = terms.T[movable], movable.sum(axis=1)[movable.any(axis=1)]
    if not len(members):
        return Declined("no sum has two free counts")
    units, count = Units(joint, members, sizes, groups[0].nodes), len(sizes)
    log_density, before, givers, takers, amounts = (Table.new(joint.graph.space.slots, count) for _ in range(5))
    plan = _Plan(
        stages=units.stages,
        bounds=units.bounds,
        sums=Rows(_Sum, first=(sizes.cumsum() - sizes)[units.order], size=sizes[units.order]),
        members=members,
        lower=limits[members, 0],
        upper=limits[members, 1],
        tries=sizes.max() - 1,
        log_density=log_density,
        before=before,
        givers=givers,
        takers=takers,
        amounts=amounts,
        body=units.log_densities(log_density.first),
    )
    moved = [free.take(np.isin(free.slots, members).nonzero()[0]) for free in groups]
    return Update(
        "exchange", "their total is fixed, so amounts also pass between pairs of them", moved, update, Packed(plan)
    )


@native
def _pass(state: Pointer, plan: _Plan, unit: int, sign: float) -> None:
    state[plan.members[int(plan.givers[unit])]] -= sign * plan.amounts[unit]
    state[plan.members[int(plan.takers[unit])]] += sign * plan.amounts[unit]


@native
def _choose(state: Pointer, plan: _Plan, unit: int) -> None:
    """The amount's law depends only on the pair's sum, which the move keeps, so the proposal is symmetric."""
    first, size = plan.sums[unit]
    giver = int(size * uniform(state))
    giver, taker = first + giver, first + (giver + 1 + int((size - 1) * uniform(state))) % size
    has, gets = state[plan.members[giver]], state[plan.members[taker]]
    amount = np.floor((2 + math.sqrt(abs(has + gets))) ** uniform(state))
    allowed = has - amount >= plan.lower[giver] and gets + amount <= plan.upper[taker]
    plan.givers[unit], plan.takers[unit], plan.amounts[unit] = giver, taker, amount * allowed


@native
def update(state: Pointer, address: int) -> None:
    plan = unpack_in(state, address, _Plan)
    density, before = plan.log_density, plan.before
    for stage in range(plan.stages):
        units = range(plan.bounds[stage], plan.bounds[stage + 1])
        for attempt in range(plan.tries + 2):  # the first and last passes propose nothing
            moving = 0 < attempt <= plan.tries
            for unit in units:
                density[unit] = 0
                if moving:
                    _choose(state, plan, unit)
                    _pass(state, plan, unit, 1.0)
            run(state, plan.body, stage)
            for unit in units:
                if not moving or before[unit] - exponential(state) < density[unit] < math.inf:
                    before[unit] = density[unit]
                else:
                    _pass(state, plan, unit, -1.0)
