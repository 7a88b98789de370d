"""Takes a start of zero density to a valid one, by an exact draw or a local search. It runs before the chain."""

import math
from typing import NamedTuple

import numpy as np

from pyjags_lite.graph.density.densities import ParameterBlock
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.native.dependencies import schedule
from pyjags_lite.native.emit import Write
from pyjags_lite.native.evaluate import Evaluation
from pyjags_lite.native.memory import State
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.program import Program, Statement, entry_point
from pyjags_lite.native.records import Doubles, Integers, Packed, SlotList, Table, unpack_in
from pyjags_lite.native.runtime import Pointer, normal, run, uniform
from pyjags_lite.samplers.gibbs.neighbourhood import Neighbourhood
from pyjags_lite.samplers.marginal import chains
from pyjags_lite.symbolic import INF, load, ops, take

_UPHILL = 0.02


class _Plan(NamedTuple):
    stages: int
    bounds: Integers
    nodes: SlotList
    is_discrete: bool
    lower: Doubles
    upper: Doubles
    faults: Table  # this and the next four have an entry for each node
    faults_before: Table
    movable: Table
    first_values: Table
    values_before: Table
    body: Program


class Redraw:
    """Draws chains of discrete states whole, given all else. A local search would move each fault along at random."""

    def __init__(self, joint: Joint) -> None:
        summed = chains.propose(joint, [free for free in joint.free if free.limits is not None])
        self._free, self._redraws = summed.free, summed.redraws
        self._tables = Evaluation(schedule(summed.steps, joint.graph.space.slots.size))

    def run(self, state: State, offered: np.ndarray) -> None:
        """The nodes that the user gave keep their values."""
        given = [free.slots[~np.isnan(offered[free.elements])] for free in self._free]
        values = [state.values[slots] for slots in given]
        self._tables.run(state)
        for redraw in self._redraws:
            entry_point(redraw.function, 1)(state.address, redraw.plan.address)
        for slots, kept in zip(given, values, strict=True):
            state.values[slots] = kept


class Repair:
    def __init__(self, joint: Joint, free: ParameterBlock) -> None:
        around, slots, count = Neighbourhood(joint, free), joint.graph.space.slots, len(free.slots)
        self._free, faults, body = around.free, Table.new(slots, count), around.refresh()
        for factor, rows, nodes in around.factors:
            write = Write(load(faults.first + nodes), ~(abs(ops.opaque(take(factor.expr, rows))) < INF), adds=True)
            body.append(Statement(len(rows), [write], around.top, around.stage_of(nodes)))
        lower, upper = np.zeros((2, 0)) if self._free.limits is None else self._free.limits
        plan = _Plan(
            stages=around.stages,
            bounds=around.bounds,
            nodes=self._free.slots,
            is_discrete=free.limits is not None,
            lower=lower,
            upper=upper,
            faults=faults,
            faults_before=Table.new(slots, count),
            movable=Table.new(slots, count),
            first_values=Table.new(slots, count),
            values_before=Table.new(slots, count),
            body=Program(body, around.stages, hot=False),
        )
        self._plan = Packed(plan)

    def begin(self, state: State) -> None:
        self._plan.record.first_values.of(state)[:] = state.values[self._free.slots]

    def allow(self, state: State, offered: np.ndarray, discrete_only: bool, spare_offered: bool) -> bool:
        """Choose the nodes that may move, and say whether there are any."""
        movable = np.isnan(offered[self._free.elements]) | (not spare_offered)
        self._plan.record.movable.of(state)[:] = movable
        return bool(movable.any()) and not (discrete_only and self._free.limits is None)

    def sweep(self, state: State, homing: bool) -> None:
        """Try a move of each node in a fault; or if ``homing``, move all back towards their first values."""
        entry_point(_sweep, 2)(state.address, self._plan.address, homing)


@native
def _proposal(state: Pointer, plan: _Plan, node: int, value: float, first: float, homing: int) -> float:
    if homing:
        new = first if uniform(state) < 0.3 else value + (first - value) * uniform(state)
    elif plan.is_discrete:
        new = value + normal(state) * 10 ** (6 * uniform(state) ** 3)
    else:
        new = (first, value, 0.0)[int(3 * uniform(state))] + normal(state) * 10 ** (6 * uniform(state) ** 2 - 1.5)
    if not plan.is_discrete:
        return new
    lower, upper = plan.lower[node], plan.upper[node]
    if not homing and upper - lower < 20:
        return lower + math.floor((upper - lower + 1) * uniform(state))
    return min(max(np.rint(new), lower), upper)


@native
def _sweep(state: Pointer, address: int, homing: int) -> None:
    plan = unpack_in(state, address, _Plan)
    nodes, faults, movable = plan.nodes, plan.faults, plan.movable
    first, before, previous = plan.first_values, plan.faults_before, plan.values_before
    for stage in range(plan.stages):
        for phase in range(3):  # count the faults and propose; count again and decide; bring stored values up to date
            for node in range(plan.bounds[stage], plan.bounds[stage + 1]):
                if phase == 1:
                    before[node], previous[node] = faults[node], state[nodes[node]]
                    if movable[node] and (homing or faults[node]):
                        state[nodes[node]] = _proposal(state, plan, node, previous[node], first[node], homing)
                elif phase == 2 and faults[node] > before[node] + (not homing and uniform(state) < _UPHILL):
                    state[nodes[node]] = previous[node]
                faults[node] = 0
            run(state, plan.body, stage)
