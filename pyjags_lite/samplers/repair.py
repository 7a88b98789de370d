"""A local search that takes a start of zero density to a valid one. It is not a sampler: it runs before the chain."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from pyjags_lite.graph.densities import Free
from pyjags_lite.graph.joint import Joint
from pyjags_lite.native.emit import Write
from pyjags_lite.native.memory import State
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.program import Program, Statement, entry_point
from pyjags_lite.native.runtime import Packed, Pointer, at, doubles, normal, run, slots, uniform, unpack, words
from pyjags_lite.samplers.gibbs.neighbourhood import Neighbourhood
from pyjags_lite.symbolic import INF, load, ops, take

_UPHILL = 0.02


class _Plan(NamedTuple):
    size: int
    stages: int
    bounds: Any  # arrays and programs here are addresses in native code
    nodes: Any
    limits: Any  # 0 if continuous
    work: int  # the first slot of rows: faults, whether it may move, first value, faults before, value before
    body: Any


class Repair:
    def __init__(self, joint: Joint, free: Free) -> None:
        around, count = Neighbourhood(joint, free), len(free.slots)
        self._free, self._work = around.free, joint.graph.space.slots.new(5 * count, 0).reshape(5, count)
        body = around.refresh()
        for factor, rows, nodes in around.factors:
            fault = ~(abs(ops.opaque(take(factor.expr, rows))) < INF)
            body.append(
                Statement(
                    len(rows), [Write(load(self._work[0, nodes]), fault, adds=True)], around.top, around.stage_of(nodes)
                )
            )
        limits = 0 if self._free.limits is None else np.ascontiguousarray(self._free.limits)
        layout = (around.bounds, self._free.slots.astype(np.int32), limits, self._work[0, 0])
        self._plan = Packed(_Plan(count, around.stages, *layout, Program(body, around.stages, hot=False)))

    def begin(self, state: State) -> None:
        state.values[self._work[2]] = state.values[self._free.slots]

    def allow(self, state: State, offered: np.ndarray, discrete_only: bool, spare_offered: bool) -> bool:
        """Choose the nodes that may move, and say whether there are any."""
        movable = np.isnan(offered[self._free.elements]) | (not spare_offered)
        state.values[self._work[1]] = movable
        return bool(movable.any()) and not (discrete_only and self._free.limits is None)

    def sweep(self, state: State, homing: bool) -> None:
        """Try a move of each node in a fault; or if ``homing``, move all back towards their first values."""
        entry_point(_sweep, 2)(state.address, self._plan.address, homing)


@native
def _proposal(state: Pointer, plan: _Plan, node: int, value: float, first: float, homing: int) -> float:
    if homing:
        new = first if uniform(state) < 0.3 else value + (first - value) * uniform(state)
    elif plan.limits:
        new = value + normal(state) * 10 ** (6 * uniform(state) ** 3)
    else:
        new = (first, value, 0.0)[int(3 * uniform(state))] + normal(state) * 10 ** (6 * uniform(state) ** 2 - 1.5)
    if not plan.limits:
        return new
    lower, upper = doubles(plan.limits)[node], doubles(plan.limits)[plan.size + node]
    if not homing and upper - lower < 20:
        return lower + math.floor((upper - lower + 1) * uniform(state))
    return min(max(np.rint(new), lower), upper)


@native
def _sweep(state: Pointer, address: int, homing: int) -> None:
    plan = unpack(address, _Plan)
    count, nodes, faults = plan.size, slots(plan.nodes), at(state, plan.work)
    movable, first, before, previous = (
        at(faults, count),
        at(faults, 2 * count),
        at(faults, 3 * count),
        at(faults, 4 * count),
    )
    for stage in range(plan.stages):
        for phase in range(3):  # count the faults and propose; count again and decide; bring stored values up to date
            for node in range(words(plan.bounds)[stage], words(plan.bounds)[stage + 1]):
                if phase == 1:
                    before[node], previous[node] = faults[node], state[nodes[node]]
                    if movable[node] and (homing or faults[node]):
                        state[nodes[node]] = _proposal(state, plan, node, previous[node], first[node], homing)
                elif phase == 2 and faults[node] > before[node] + (not homing and uniform(state) < _UPHILL):
                    state[nodes[node]] = previous[node]
                faults[node] = 0
            run(state, plan.body, stage)
