"""Slice sampling of any scalar, continuous or integer (Neal 2003), for a stage's nodes in lockstep.

A window is placed at random around the current point and shrunk. In place of stepping out, which costs every node
of a stage the steps of the slowest, the window is wide, and now and then much wider.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pyjags_lite.native.memory import ADAPTING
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
from pyjags_lite.samplers.conditional import Conditional, Share, compile_conditional, prepare
from pyjags_lite.samplers.neighbourhood import Neighbourhood
from pyjags_lite.samplers.update import Update

_WINDOW_IN_JUMPS = 8.0
_SWEEPS_TO_TUNE = 50  # a chain tunes for at least this long, even with no adaptation
_MOST_SHRINKS = 2000
_THOROUGH_SHARE = 0.1


class _Plan(NamedTuple):
    conditional: Word
    limits: Word  # 0 if continuous
    widths: Word  # the first slot; the number of tuning sweeps follows them
    work: Word


def propose(around: Neighbourhood, shares: list[Share], why: str) -> Update:
    free, space = around.free, around.joint.graph.space
    conditional = compile_conditional(around, [(share, share.terms) for share in shares])
    widths = space.slots.reserve(len(free.slots) + 1, np.append(np.full(len(free.slots), 4.0), 0))
    limits = 0 if free.limits is None else np.ascontiguousarray(free.limits)
    plan = _Plan(conditional, limits, widths, space.slots.reserve(5 * len(free.slots), 0))
    return Update("slice", why, [free], update, Packed(plan))


@native
def _value(plan: _Plan, count: int, node: int, point: float, start: float) -> float:
    """An integer is the floor of a continuous point. Beyond its limits it is not even tried."""
    if not plan.limits:
        return point
    inside = doubles(plan.limits)[node] <= point < doubles(plan.limits)[count + node] + 1
    return np.floor(point if inside else start)


@native
def update(state: Pointer, address: int) -> None:
    plan = unpack(address, _Plan)
    conditional = unpack(plan.conditional, Conditional)
    count, nodes, bounds = conditional.count, slots(conditional.nodes), words(conditional.bounds)
    log_density, width, start = at(state, conditional.log_density), at(state, plan.widths), at(state, plan.work)
    level, left, right, point = at(start, count), at(start, 2 * count), at(start, 3 * count), at(start, 4 * count)
    tuning = words(state)[ADAPTING] != 0 or width[count] < _SWEEPS_TO_TUNE
    width[count] += tuning
    thorough = uniform(state) < _THOROUGH_SHARE
    stretch = 30.0 ** uniform(state) if thorough and not tuning else 1.0
    for stage in range(conditional.stages):
        members = range(bounds[stage], bounds[stage + 1])
        prepare(state, conditional, stage)
        run(state, conditional.body, stage)
        for node in members:
            level[node] = log_density[node] - exponential(state)
            start[node] = state[nodes[node]] + (uniform(state) if plan.limits else 0.0)
            left[node] = start[node] - stretch * width[node] * uniform(state)
            right[node] = left[node] + stretch * width[node]
        # Leaving the last few where they are keeps detailed balance, since the reverse move takes as many shrinks.
        waiting, patience = len(members), 0 if thorough or width[count] < _SWEEPS_TO_TUNE else len(members) // 12
        for _ in range(_MOST_SHRINKS):
            for node in members:
                if left[node] < right[node]:
                    point[node] = left[node] + (right[node] - left[node]) * uniform(state)
                    state[nodes[node]] = _value(plan, count, node, point[node], start[node])
            run(state, conditional.body, stage)
            waiting = 0
            for node in members:
                if left[node] < right[node]:
                    tried = not plan.limits or state[nodes[node]] == np.floor(point[node])
                    if tried and level[node] <= log_density[node] < math.inf:
                        left[node] = right[node] = math.nan
                    elif point[node] < start[node]:
                        left[node] = point[node]
                    else:
                        right[node] = point[node]
                    waiting += left[node] < right[node]
            if waiting <= patience:
                break
        rate = 0.02 + 0.5 / (1 + width[count] / 10)
        for node in members:
            if not math.isnan(left[node]):
                point[node] = start[node]
                state[nodes[node]] = _value(plan, count, node, start[node], start[node])
            if tuning:
                width[node] += rate * (_WINDOW_IN_JUMPS * abs(point[node] - start[node]) - width[node])
                width[node] = min(width[node], 1e300)
        run(state, conditional.refresh, stage)
