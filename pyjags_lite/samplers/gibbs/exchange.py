"""Metropolis moves that pass some amount between two counts of a sum, and so keep its total.

One count of each sum is whatever the others leave, and every other update trades with that one. If data pin it, or
it is nearly always zero, only these moves get anywhere.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pyjags_lite.graph.joint import Joint
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.runtime import (
    Packed,
    Pointer,
    Word,
    at,
    doubles,
    exponential,
    run,
    slots,
    uniform,
    unpack,
    words,
)
from pyjags_lite.samplers.gibbs.neighbourhood import Units
from pyjags_lite.samplers.update import Declined, Update


class _Plan(NamedTuple):
    count: Word  # of sums
    stages: Word
    bounds: Word
    spans: Word  # (sum, 2): where its members begin and end
    members: Word
    limits: Word  # (member, 2)
    tries: Word
    work: Word  # the first slot of rows: the log density, its value before, the two members, and the amount
    body: Word


def propose(joint: Joint, terms: np.ndarray) -> Update | Declined:
    """``terms`` has a column of slots for each sum."""
    limits = np.full((joint.graph.space.slots.size, 2), np.nan)
    groups = [free for free in joint.free if free.limits is not None and np.isin(free.slots, terms).any()]
    for free in groups:
        limits[free.slots] = np.transpose(free.limits)  # type: ignore[arg-type]
    movable = ~np.isnan(limits[terms.T, 0])
    movable &= movable.sum(axis=1, keepdims=True) > 1
    members, sizes = terms.T[movable], movable.sum(axis=1)[movable.any(axis=1)]
    if not len(members):
        return Declined("no sum has two free counts")
    units, count = Units(joint, members, sizes, groups[0].nodes), len(sizes)
    work = joint.graph.space.slots.reserve(5 * count, 0)
    spans = np.column_stack([sizes.cumsum() - sizes, sizes.cumsum()])[units.order]
    tables = (units.bounds, spans, members.astype(np.int32), limits[members])
    plan = _Plan(count, units.stages, *tables, sizes.max() - 1, work, units.log_densities(work))
    moved = [free.take(np.isin(free.slots, members).nonzero()[0]) for free in groups]
    return Update(
        "exchange", "their total is fixed, so amounts also pass between pairs of them", moved, update, Packed(plan)
    )


@native
def _pass(state: Pointer, plan: _Plan, unit: int, sign: float) -> None:
    row = at(state, plan.work + unit)
    state[slots(plan.members)[int(row[2 * plan.count])]] -= sign * row[4 * plan.count]
    state[slots(plan.members)[int(row[3 * plan.count])]] += sign * row[4 * plan.count]


@native
def _choose(state: Pointer, plan: _Plan, unit: int) -> None:
    """The amount's law depends only on the pair's sum, which the move keeps, so the proposal is symmetric."""
    first, size = words(plan.spans)[2 * unit], words(plan.spans)[2 * unit + 1] - words(plan.spans)[2 * unit]
    giver = int(size * uniform(state))
    giver, taker = first + giver, first + (giver + 1 + int((size - 1) * uniform(state))) % size
    has, gets = state[slots(plan.members)[giver]], state[slots(plan.members)[taker]]
    amount = np.floor((2 + math.sqrt(abs(has + gets))) ** uniform(state))
    allowed = has - amount >= doubles(plan.limits)[2 * giver] and gets + amount <= doubles(plan.limits)[2 * taker + 1]
    row = at(state, plan.work + unit)
    row[2 * plan.count], row[3 * plan.count], row[4 * plan.count] = giver, taker, amount * allowed


@native
def update(state: Pointer, address: int) -> None:
    plan = unpack(address, _Plan)
    density, before = at(state, plan.work), at(state, plan.work + plan.count)
    for stage in range(plan.stages):
        units = range(words(plan.bounds)[stage], words(plan.bounds)[stage + 1])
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
