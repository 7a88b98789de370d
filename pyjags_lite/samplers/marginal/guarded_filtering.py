"""Runs the quick routines of ``filtering``, and those of ``log_filtering`` wherever underflow could have mattered.

No table has an entry above 1, so a path that underflows anywhere has a weight below 1e-307. All such paths together are
lost in the rounding of a chain's likelihood if that is above the ``floor``.
"""

import math
from typing import NamedTuple

from pyjags_lite.native.definitions import Routine
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.records import Doubles, SlotList, Table, unpack, unpack_in
from pyjags_lite.native.runtime import Pointer, at
from pyjags_lite.samplers.marginal import filtering, log_filtering
from pyjags_lite.samplers.marginal.filtering import Draws

FLOOR_FOR_EACH_PATH = 1e-280  # so far above 1e-307 that what underflows is below rounding error


class Origin(NamedTuple):
    slot: int  # the first of the routine's input, by which it finds the state


class Guard(NamedTuple):
    origin: Origin  # first, so that it can be read alone
    plain: Draws  # over tables of likelihoods
    logs: Draws  # the same over tables of their logs, with beliefs of their own
    only_logs: bool  # if so, there are no plain tables
    head_count: int
    heads: SlotList  # the links that begin a chain of several nodes
    weights: Doubles  # how many chains begin with each
    floor: float
    in_logs: Table  # 1 if the last sum fell back on logs


@native
def sum_chains(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, address: int) -> None:
    """Fills in the beliefs of the chains' first links, and in y[0] the log of all that was divided out."""
    state = at(x, -unpack(address, Origin).slot)
    guard = unpack_in(state, address, Guard)
    plain, logs, safe, y[0] = guard.plain.links, guard.logs.links, not guard.only_logs, 0
    k, heads = plain.values, range(guard.head_count * safe)
    if safe:
        filtering.sum_chains(state, plain)
    for head in heads:
        belief, likelihood = at(state, plain.belief[guard.heads[head] * k]), 0.0
        for value in range(k):
            likelihood += belief[value]
        safe &= likelihood > guard.floor
    guard.in_logs[0] = not safe
    if safe:
        return
    log_filtering.sum_chains(state, logs)
    for head in heads:
        first, top = guard.heads[head] * k, -math.inf
        belief, log_belief = at(state, plain.belief[first]), at(state, logs.belief[first])
        for value in range(k):
            top = max(top, log_belief[value])
        for value in range(k):
            belief[value] = math.exp(log_belief[value] - top) if top > -math.inf else 0.0
        y[0] += guard.weights[head] * top


@native
def sum_chains_back(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, address: int) -> None:
    origin = unpack(address, Origin).slot
    state, adjoint, dy[0] = at(x, -origin), at(dx, -origin), 0
    guard = unpack_in(state, address, Guard)
    plain, logs = guard.plain.links, guard.logs.links
    if not guard.in_logs[0]:
        filtering.sum_chains_back(state, adjoint, plain)
        return
    for head in range(0 if guard.only_logs else guard.head_count):
        for cell in range(guard.heads[head] * plain.values, (guard.heads[head] + 1) * plain.values):
            belief = plain.belief[cell]
            adjoint[logs.belief[cell]], adjoint[belief] = adjoint[belief] * state[belief], 0
    log_filtering.sum_chains_back(state, adjoint, logs)


@native
def redraw(state: Pointer, address: int) -> None:
    guard = unpack_in(state, address, Guard)
    if guard.in_logs[0]:
        log_filtering.draw(state, guard.logs)
    else:
        filtering.draw(state, guard.plain)


ROUTINE = Routine("forward algorithm", sum_chains, sum_chains_back)
