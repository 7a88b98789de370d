"""Slice sampling of any scalar, continuous or integer (Neal 2003), for a stage's nodes in lockstep.

Each node takes two tuned steps within its slice, and turns round when one would leave it: a guided walk (Gustafson
1998). No node waits for another, and keeping a direction from sweep to sweep carries correlated nodes further than
independent draws would. A window is shrunk where the steps prove far too long, as in the neck of a funnel, and now and
then a wide one is, which can change mode.

Steps change only during adaptation. A node that is not yet tuned doubles a window instead, which finds any scale.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pyjags_lite.native.memory import ADAPTING
from pyjags_lite.native.numba_cache import native, native_inline
from pyjags_lite.native.records import Doubles, Packed, SlotList, Table, unpack_in
from pyjags_lite.native.runtime import (
    Pointer,
    exponential,
    run,
    uniform,
    words,
)
from pyjags_lite.samplers.gibbs.conditional import Conditional, Share, compile_conditional, prepare
from pyjags_lite.samplers.gibbs.neighbourhood import Neighbourhood
from pyjags_lite.samplers.update import Update

_ACCEPTANCE = 0.43  # that of steps of 1.6 sd on a normal density
_TUNED_AGE = 20  # by then a step changes by under a fifth in a sweep
_FIRST_WINDOW_IN_STEPS, _MOST_DOUBLINGS = 3.0, 100  # a normal slice is about so wide; doubling then reaches 1e30
_WINDOW_SHARE = 0.1  # of the sweeps, since shrinking takes several times the passes of two steps
_WINDOW_IN_STEPS, _WIDEST_STRETCH = 5.0, 30.0  # it covers the slice, and is sometimes stretched to reach another mode
_FAR_BELOW = 2.0  # the slice's level; tuned steps on a normal density hardly ever fall so far on both sides
_SHARE_WORTH_FREEING = 0.25  # of a stage's nodes, since all of them pay for the passes
_MOST_SHRINKS = 2000  # enough to cross the range of a double, so it ends only a search with no point in the slice
_WIDEST_ON_LOG_SCALE = 12.0  # unless the steps themselves are long: a wider window can land on mere rounding error


class _Nodes(NamedTuple):
    """Each table has an entry for each node."""

    slots: SlotList
    is_discrete: bool
    on_log_scale: bool
    lower: Doubles
    upper: Doubles
    log_density: Table
    steps: Table  # signed by the direction
    ages: Table  # the sweeps of tuning in which the step was about right
    levels: Table
    points: Table  # an integer is the floor of its point
    trials: Table
    accepted: Table  # of the two steps
    trapped: Table  # 1 if both fell far below the slice
    origins: Table
    lefts: Table
    rights: Table
    starts: Table  # of a window that doubles
    widths: Table
    doublings: Table
    starts_inside: Table  # 1 if that end of it is in the slice
    ends_inside: Table
    sides: Table  # the end that is being tried: -1 for the start, 1 for the other, and 0 for none


class _Plan(NamedTuple):
    conditional: Conditional
    nodes: _Nodes


class _Stage(NamedTuple):
    body: int
    number: int
    first: int
    end: int


def propose(around: Neighbourhood, shares: list[Share], why: str) -> Update:
    free, space = around.free, around.joint.graph.space
    conditional = compile_conditional(around, [(share, share.terms) for share in shares])
    lower, upper = np.zeros((2, 0)) if free.limits is None else free.limits
    given: dict[str, Any] = {
        "slots": free.slots,
        "is_discrete": free.limits is not None,
        "on_log_scale": free.limits is None and around.joint.on_log_scale[free.slots].any(),
        "lower": lower,
        "upper": upper,
        "log_density": conditional.log_density,
        "steps": Table.new(space.slots, len(free.slots), 1),
    }
    given |= {name: Table.new(space.slots, len(free.slots)) for name in _Nodes._fields if name not in given}
    return Update("slice", why, [free], update, Packed(_Plan(conditional=conditional, nodes=_Nodes(**given))), passes=3)


@native_inline
def _place(state: Pointer, nodes: _Nodes, node: int, point: float) -> None:
    """Beyond its limits, an integer is not even tried."""
    value = nodes.trials[node] = point
    if nodes.is_discrete:
        inside = nodes.lower[node] <= point < nodes.upper[node] + 1
        value = np.floor(point if inside else nodes.points[node])
    state[nodes.slots[node]] = value


@native_inline
def _is_in_slice(state: Pointer, nodes: _Nodes, node: int) -> bool:
    log_density = nodes.log_density[node]
    inside = (nodes.levels[node] <= log_density) & (log_density < math.inf)
    if nodes.is_discrete:
        inside &= state[nodes.slots[node]] == np.floor(nodes.trials[node])
    return inside


@native_inline
def _accept(state: Pointer, nodes: _Nodes, node: int) -> bool:
    """Move a node's point to its trial, if that is in the slice."""
    inside = _is_in_slice(state, nodes, node)
    nodes.points[node] = nodes.trials[node] if inside else nodes.points[node]
    return inside


@native_inline
def _tune(nodes: _Nodes, node: int) -> None:
    """The rate falls only as steps both fail and succeed (Kesten 1958), so any first length is soon put right."""
    accepted = nodes.accepted[node]
    change = 1.5 / (1 + nodes.ages[node] / 5) * (accepted / 2 - _ACCEPTANCE)
    step = nodes.steps[node] * (2 + change) / (2 - change)
    nodes.steps[node] = math.copysign(min(max(abs(step), 1e-300), 1e300), step)
    nodes.ages[node] += accepted == 1


@native_inline
def _try_steps(state: Pointer, nodes: _Nodes, stage: _Stage, length: float) -> None:
    for node in range(stage.first, stage.end):
        _place(state, nodes, node, nodes.points[node] + length * nodes.steps[node])
    run(state, stage.body, stage.number)


@native_inline
def _is_far_below(state: Pointer, nodes: _Nodes, node: int) -> bool:
    if nodes.is_discrete and state[nodes.slots[node]] != np.floor(nodes.trials[node]):
        return True
    return not nodes.log_density[node] >= nodes.levels[node] - _FAR_BELOW


@native
def _shrink_around(state: Pointer, nodes: _Nodes, stage: _Stage, steps_wide: float, only_trapped: bool) -> None:
    """Place a window at random around each point, and shrink it."""
    left, right = nodes.lefts, nodes.rights
    for node in range(stage.first, stage.end):
        step = 0 if only_trapped and not nodes.trapped[node] else abs(nodes.steps[node])
        width = min(steps_wide * step, max(_WIDEST_ON_LOG_SCALE, 3 * step) if nodes.on_log_scale else math.inf)
        left[node] = nodes.points[node] - width * uniform(state)
        right[node] = left[node] + width
    _shrink(state, nodes, stage, stage.end - stage.first)


@native
def _shrink(state: Pointer, nodes: _Nodes, stage: _Stage, count: int) -> None:
    """Shrink the ``count`` windows that are not empty, each until a trial falls in the slice."""
    members, left, right = range(stage.first, stage.end), nodes.lefts, nodes.rights
    # Leaving the last few where they are keeps detailed balance, since the reverse move takes as many shrinks.
    patience = count ** uniform(state) // 6
    for _ in range(_MOST_SHRINKS):
        for node in members:
            if left[node] < right[node]:
                _place(state, nodes, node, left[node] + (right[node] - left[node]) * uniform(state))
        run(state, stage.body, stage.number)
        waiting = 0
        for node in members:
            if left[node] < right[node]:
                trial = nodes.trials[node]
                if _accept(state, nodes, node):
                    left[node] = right[node]
                elif trial < nodes.points[node]:
                    left[node] = trial
                else:
                    right[node] = trial
                waiting += left[node] < right[node]
        if waiting <= patience:
            break


@native_inline
def _is_wide_enough(nodes: _Nodes, node: int) -> bool:
    """On a log scale, a wide window stops at the first end that is outside: further out lies only rounding error."""
    inside = nodes.starts_inside[node] + nodes.ends_inside[node]
    return inside == 0 or (inside == 1 and nodes.on_log_scale != 0 and nodes.widths[node] >= _WIDEST_ON_LOG_SCALE)


@native
def _try_ends(state: Pointer, nodes: _Nodes, stage: _Stage) -> bool:
    """Find whether the chosen ends are in their slices. False if none is chosen."""
    members, side, chosen = range(stage.first, stage.end), nodes.sides, False
    for node in members:
        if side[node]:
            _place(state, nodes, node, nodes.starts[node] + (side[node] > 0) * nodes.widths[node])
            chosen = True
    if chosen:
        run(state, stage.body, stage.number)
        for node in members:
            if side[node]:
                (nodes.ends_inside if side[node] > 0 else nodes.starts_inside)[node] = _is_in_slice(state, nodes, node)
    return chosen


@native
def _double(state: Pointer, nodes: _Nodes, stage: _Stage, count: int) -> None:
    """Neal's doubling procedure, for the ``count`` nodes that are not tuned."""
    members, point, origin = range(stage.first, stage.end), nodes.points, nodes.origins
    start, width, side = nodes.starts, nodes.widths, nodes.sides
    doublings = nodes.doublings
    for node in members:
        width[node] = _FIRST_WINDOW_IN_STEPS * abs(nodes.steps[node]) * (nodes.ages[node] < _TUNED_AGE)
        origin[node], start[node], doublings[node] = point[node], point[node] - width[node] * uniform(state), 0
        side[node] = -1 if width[node] else 0
    _try_ends(state, nodes, stage)
    for node in members:
        side[node] = -side[node]
    while _try_ends(state, nodes, stage):
        for node in members:
            if not side[node] or _is_wide_enough(nodes, node) or doublings[node] == _MOST_DOUBLINGS:
                side[node] = 0
            else:
                side[node] = -1 if uniform(state) < 0.5 else 1
                start[node] -= width[node] * (side[node] < 0)
                width[node], doublings[node] = 2 * width[node], doublings[node] + 1
    for node in members:
        nodes.lefts[node], nodes.rights[node] = start[node], start[node] + width[node]
    _shrink(state, nodes, stage, count)
    # The move is reversible only if doubling from the new point would not have stopped at a smaller window.
    while True:
        for node in members:
            side[node] = 0
            if doublings[node]:
                width[node], doublings[node] = width[node] / 2, doublings[node] - 1
                side[node] = 1 if point[node] < start[node] + width[node] else -1
                start[node] += width[node] * (side[node] < 0)
        if not _try_ends(state, nodes, stage):
            break
        for node in members:
            if side[node] and _is_wide_enough(nodes, node):
                point[node], doublings[node] = origin[node], 0


@native_inline
def _free_trapped(state: Pointer, nodes: _Nodes, stage: _Stage, forward: float, back: float) -> None:
    """Being trapped is what led here, so a move is reversible only to a point that the same steps would trap."""
    members, point, origin = range(stage.first, stage.end), nodes.points, nodes.origins
    for node in members:
        origin[node] = point[node]
    _shrink_around(state, nodes, stage, 1.0, True)
    for length in (forward, -back):
        _try_steps(state, nodes, stage, length)
        for node in members:
            if not _is_far_below(state, nodes, node):
                point[node] = origin[node]


@native_inline
def _walk(state: Pointer, nodes: _Nodes, stage: _Stage) -> None:
    members, lengths = range(stage.first, stage.end), (0.7 + 0.6 * uniform(state), 0.7 + 0.6 * uniform(state))
    accepted, trapped, count = nodes.accepted, nodes.trapped, 0.0
    for node in members:
        accepted[node], trapped[node] = 0, not words(state)[ADAPTING]
    for length in lengths:
        _try_steps(state, nodes, stage, length)
        count = 0.0
        for node in members:
            inside = _accept(state, nodes, node)
            nodes.steps[node] *= 2 * inside - 1
            accepted[node] += inside
            trapped[node] *= _is_far_below(state, nodes, node)
            count += trapped[node]
    if count > _SHARE_WORTH_FREEING * len(members):
        _free_trapped(state, nodes, stage, lengths[0], lengths[1])


@native
def update(state: Pointer, address: int) -> None:
    conditional, nodes = unpack_in(state, address, _Plan)
    bounds, adapting = conditional.bounds, words(state)[ADAPTING] != 0
    for number in range(conditional.stages):
        stage = _Stage(conditional.body, number, bounds[number], bounds[number + 1])
        prepare(state, conditional, number)
        run(state, conditional.body, number)
        untuned = 0
        for node in range(stage.first, stage.end):
            nodes.levels[node] = nodes.log_density[node] - exponential(state)
            nodes.points[node] = state[nodes.slots[node]] + (uniform(state) if nodes.is_discrete else 0.0)
            untuned += nodes.ages[node] < _TUNED_AGE and not adapting
        if untuned < stage.end - stage.first:
            _walk(state, nodes, stage)
            if uniform(state) < _WINDOW_SHARE:
                _shrink_around(state, nodes, stage, _WINDOW_IN_STEPS * _WIDEST_STRETCH ** uniform(state), False)
        if untuned:
            _double(state, nodes, stage, untuned)
        for node in range(stage.first, stage.end):
            _place(state, nodes, node, nodes.points[node])
            if adapting:
                _tune(nodes, node)
        run(state, conditional.refresh, number)
