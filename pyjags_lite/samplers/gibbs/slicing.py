"""Slice sampling of any scalar, continuous or integer (Neal 2003), for a stage's nodes in lockstep.

Each node takes two tuned steps within its slice, and turns round when one would leave it: a guided walk (Gustafson
1998). No node waits for another, and keeping a direction from sweep to sweep carries correlated nodes further than
independent draws would. A window is shrunk where the steps prove far too long, as in the neck of a funnel, and now and
then a wide one is, which can change mode.

Steps change only during adaptation. A node that is not yet tuned doubles a window instead, which finds any scale.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pyjags_lite.native.memory import ADAPTING
from pyjags_lite.native.numba_cache import native, native_inline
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
from pyjags_lite.samplers.gibbs.conditional import Conditional, Share, compile_conditional, prepare
from pyjags_lite.samplers.gibbs.neighbourhood import Neighbourhood
from pyjags_lite.samplers.update import Update

_ACCEPTANCE = 0.43  # that of steps of 1.6 sd on a normal density
_TUNED_AGE = 20
_FIRST_WINDOW_IN_STEPS, _MOST_DOUBLINGS = 3.0, 100
_WINDOW_SHARE, _WINDOW_IN_STEPS, _WIDEST_STRETCH = 0.1, 5.0, 30.0
_FAR_BELOW = 2.0  # the slice's level; tuned steps on a normal density hardly ever fall so far on both sides
_SHARE_WORTH_FREEING = 0.25
_MOST_SHRINKS = 2000
_WIDEST_ON_LOG_SCALE = 12.0  # unless the steps themselves are long


class _Plan(NamedTuple):
    """From ``steps`` on, each field is the first slot of a table with an entry for each node."""

    conditional: Word
    count: Word
    nodes: Word
    limits: Word  # 0 if continuous
    log_density: Word
    on_log_scale: Word
    steps: Word  # signed by the direction
    ages: Word  # the sweeps of tuning in which the step was about right
    levels: Word
    points: Word  # an integer is the floor of its point
    trials: Word
    accepted: Word  # of the two steps
    trapped: Word  # 1 if both fell far below the slice
    origins: Word
    lefts: Word
    rights: Word
    starts: Word  # of a window that doubles
    widths: Word
    doublings: Word
    starts_inside: Word  # 1 if that end of it is in the slice
    ends_inside: Word
    sides: Word  # the end that is being tried: -1 for the start, 1 for the other, and 0 for none


class _Stage(NamedTuple):
    body: int
    number: int
    first: int
    end: int


def propose(around: Neighbourhood, shares: list[Share], why: str) -> Update:
    free, space = around.free, around.joint.graph.space
    conditional = compile_conditional(around, [(share, share.terms) for share in shares])
    limits, layout = 0 if free.limits is None else np.ascontiguousarray(free.limits), conditional.record
    tables = {name: space.slots.reserve(layout.count, name == "steps") for name in _Plan._fields[6:]}
    on_log_scale = int(free.limits is None and around.joint.on_log_scale[free.slots].any())
    plan = _Plan(conditional, layout.count, layout.nodes, limits, layout.log_density, on_log_scale, **tables)
    return Update("slice", why, [free], update, Packed(plan))


@native_inline
def _place(state: Pointer, plan: _Plan, node: int, point: float) -> None:
    """Beyond its limits, an integer is not even tried."""
    value = state[plan.trials + node] = point
    if plan.limits:
        inside = doubles(plan.limits)[node] <= point < doubles(plan.limits)[plan.count + node] + 1
        value = np.floor(point if inside else state[plan.points + node])
    state[slots(plan.nodes)[node]] = value


@native_inline
def _is_in_slice(state: Pointer, plan: _Plan, node: int) -> bool:
    log_density = state[plan.log_density + node]
    inside = (state[plan.levels + node] <= log_density) & (log_density < math.inf)
    if plan.limits:
        inside &= state[slots(plan.nodes)[node]] == np.floor(state[plan.trials + node])
    return inside


@native_inline
def _accept(state: Pointer, plan: _Plan, node: int) -> bool:
    """Move a node's point to its trial, if that is in the slice."""
    inside = _is_in_slice(state, plan, node)
    state[plan.points + node] = state[(plan.trials if inside else plan.points) + node]
    return inside


@native_inline
def _tune(state: Pointer, plan: _Plan, node: int) -> None:
    """The rate falls only as steps both fail and succeed (Kesten 1958), so any first length is soon put right."""
    accepted = state[plan.accepted + node]
    change = 1.5 / (1 + state[plan.ages + node] / 5) * (accepted / 2 - _ACCEPTANCE)
    step = state[plan.steps + node] * (2 + change) / (2 - change)
    state[plan.steps + node] = math.copysign(min(max(abs(step), 1e-300), 1e300), step)
    state[plan.ages + node] += accepted == 1


@native_inline
def _try_steps(state: Pointer, plan: _Plan, stage: _Stage, length: float) -> None:
    for node in range(stage.first, stage.end):
        _place(state, plan, node, state[plan.points + node] + length * state[plan.steps + node])
    run(state, stage.body, stage.number)


@native_inline
def _is_far_below(state: Pointer, plan: _Plan, node: int) -> bool:
    if plan.limits and state[slots(plan.nodes)[node]] != np.floor(state[plan.trials + node]):
        return True
    return not state[plan.log_density + node] >= state[plan.levels + node] - _FAR_BELOW


@native
def _shrink_around(state: Pointer, plan: _Plan, stage: _Stage, steps_wide: float, only_trapped: bool) -> None:
    """Place a window at random around each point, and shrink it."""
    left, right = at(state, plan.lefts), at(state, plan.rights)
    for node in range(stage.first, stage.end):
        step = 0 if only_trapped and not state[plan.trapped + node] else abs(state[plan.steps + node])
        width = min(steps_wide * step, max(_WIDEST_ON_LOG_SCALE, 3 * step) if plan.on_log_scale else math.inf)
        left[node] = state[plan.points + node] - width * uniform(state)
        right[node] = left[node] + width
    _shrink(state, plan, stage, stage.end - stage.first)


@native
def _shrink(state: Pointer, plan: _Plan, stage: _Stage, count: int) -> None:
    """Shrink the ``count`` windows that are not empty, each until a trial falls in the slice."""
    members, left, right = range(stage.first, stage.end), at(state, plan.lefts), at(state, plan.rights)
    # Leaving the last few where they are keeps detailed balance, since the reverse move takes as many shrinks.
    patience = count ** uniform(state) // 6
    for _ in range(_MOST_SHRINKS):
        for node in members:
            if left[node] < right[node]:
                _place(state, plan, node, left[node] + (right[node] - left[node]) * uniform(state))
        run(state, stage.body, stage.number)
        waiting = 0
        for node in members:
            if left[node] < right[node]:
                trial = state[plan.trials + node]
                if _accept(state, plan, node):
                    left[node] = right[node]
                elif trial < state[plan.points + node]:
                    left[node] = trial
                else:
                    right[node] = trial
                waiting += left[node] < right[node]
        if waiting <= patience:
            break


@native_inline
def _is_wide_enough(state: Pointer, plan: _Plan, node: int) -> bool:
    """On a log scale, a wide window stops at the first end that is outside: further out lies only rounding error."""
    inside = state[plan.starts_inside + node] + state[plan.ends_inside + node]
    return inside == 0 or (inside == 1 and plan.on_log_scale != 0 and state[plan.widths + node] >= _WIDEST_ON_LOG_SCALE)


@native
def _try_ends(state: Pointer, plan: _Plan, stage: _Stage) -> bool:
    """Find whether the chosen ends are in their slices. False if none is chosen."""
    members, side, chosen = range(stage.first, stage.end), at(state, plan.sides), False
    for node in members:
        if side[node]:
            _place(state, plan, node, state[plan.starts + node] + (side[node] > 0) * state[plan.widths + node])
            chosen = True
    if chosen:
        run(state, stage.body, stage.number)
        for node in members:
            if side[node]:
                state[(plan.ends_inside if side[node] > 0 else plan.starts_inside) + node] = _is_in_slice(
                    state, plan, node
                )
    return chosen


@native
def _double(state: Pointer, plan: _Plan, stage: _Stage, count: int) -> None:
    """Neal's doubling procedure, for the ``count`` nodes that are not tuned."""
    members, point, origin = range(stage.first, stage.end), at(state, plan.points), at(state, plan.origins)
    start, width, side = at(state, plan.starts), at(state, plan.widths), at(state, plan.sides)
    doublings = at(state, plan.doublings)
    for node in members:
        width[node] = _FIRST_WINDOW_IN_STEPS * abs(state[plan.steps + node]) * (state[plan.ages + node] < _TUNED_AGE)
        origin[node], start[node], doublings[node] = point[node], point[node] - width[node] * uniform(state), 0
        side[node] = -1 if width[node] else 0
    _try_ends(state, plan, stage)
    for node in members:
        side[node] = -side[node]
    while _try_ends(state, plan, stage):
        for node in members:
            if not side[node] or _is_wide_enough(state, plan, node) or doublings[node] == _MOST_DOUBLINGS:
                side[node] = 0
            else:
                side[node] = -1 if uniform(state) < 0.5 else 1
                start[node] -= width[node] * (side[node] < 0)
                width[node], doublings[node] = 2 * width[node], doublings[node] + 1
    for node in members:
        state[plan.lefts + node], state[plan.rights + node] = start[node], start[node] + width[node]
    _shrink(state, plan, stage, count)
    # The move is reversible only if doubling from the new point would not have stopped at a smaller window.
    while True:
        for node in members:
            side[node] = 0
            if doublings[node]:
                width[node], doublings[node] = width[node] / 2, doublings[node] - 1
                side[node] = 1 if point[node] < start[node] + width[node] else -1
                start[node] += width[node] * (side[node] < 0)
        if not _try_ends(state, plan, stage):
            break
        for node in members:
            if side[node] and _is_wide_enough(state, plan, node):
                point[node], doublings[node] = origin[node], 0


@native_inline
def _free_trapped(state: Pointer, plan: _Plan, stage: _Stage, forward: float, back: float) -> None:
    """Being trapped is what led here, so a move is reversible only to a point that the same steps would trap."""
    members, point, origin = range(stage.first, stage.end), at(state, plan.points), at(state, plan.origins)
    for node in members:
        origin[node] = point[node]
    _shrink_around(state, plan, stage, 1.0, True)
    for length in (forward, -back):
        _try_steps(state, plan, stage, length)
        for node in members:
            if not _is_far_below(state, plan, node):
                point[node] = origin[node]


@native_inline
def _walk(state: Pointer, plan: _Plan, stage: _Stage) -> None:
    members, lengths = range(stage.first, stage.end), (0.7 + 0.6 * uniform(state), 0.7 + 0.6 * uniform(state))
    accepted, trapped, count = at(state, plan.accepted), at(state, plan.trapped), 0.0
    for node in members:
        accepted[node], trapped[node] = 0, not words(state)[ADAPTING]
    for length in lengths:
        _try_steps(state, plan, stage, length)
        count = 0.0
        for node in members:
            inside = _accept(state, plan, node)
            state[plan.steps + node] *= 2 * inside - 1
            accepted[node] += inside
            trapped[node] *= _is_far_below(state, plan, node)
            count += trapped[node]
    if count > _SHARE_WORTH_FREEING * len(members):
        _free_trapped(state, plan, stage, lengths[0], lengths[1])


@native
def update(state: Pointer, address: int) -> None:
    plan = unpack(address, _Plan)
    conditional = unpack(plan.conditional, Conditional)
    bounds, adapting = words(conditional.bounds), words(state)[ADAPTING] != 0
    for number in range(conditional.stages):
        stage = _Stage(conditional.body, number, bounds[number], bounds[number + 1])
        prepare(state, conditional, number)
        run(state, conditional.body, number)
        untuned = 0
        for node in range(stage.first, stage.end):
            state[plan.levels + node] = state[plan.log_density + node] - exponential(state)
            state[plan.points + node] = state[slots(plan.nodes)[node]] + (uniform(state) if plan.limits else 0.0)
            untuned += state[plan.ages + node] < _TUNED_AGE and not adapting
        if untuned < stage.end - stage.first:
            _walk(state, plan, stage)
            if uniform(state) < _WINDOW_SHARE:
                _shrink_around(state, plan, stage, _WINDOW_IN_STEPS * _WIDEST_STRETCH ** uniform(state), False)
        if untuned:
            _double(state, plan, stage, untuned)
        for node in range(stage.first, stage.end):
            _place(state, plan, node, state[plan.points + node])
            if adapting:
                _tune(state, plan, node)
        run(state, conditional.refresh, number)
