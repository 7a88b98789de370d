"""Runs the quick routines of ``filtering``, and those of ``log_filtering`` wherever underflow could have mattered.

No table has an entry above 1, so a path that underflows anywhere has a weight below 1e-307. All such paths together are
lost in the rounding of a chain's likelihood if that is above the ``floor``.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.runtime import Pointer, Word, at, doubles, slots, unpack
from pyjags_lite.samplers.sums import filtering, log_filtering
from pyjags_lite.samplers.sums.filtering import Links

FLOOR_FOR_EACH_PATH = 1e-280


class Guard(NamedTuple):
    plain: Word  # the links over tables of likelihoods
    logs: Word  # the same over tables of their logs, with beliefs of their own
    plain_draws: Word
    log_draws: Word
    count: Word  # of the links that begin a chain of several nodes
    heads: Word
    weights: Word  # how many chains begin with each
    floor: Word  # the address of a number
    in_logs: Word  # the slot that says whether the last sum fell back on logs


@native
def sum_chains(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, address: int) -> None:
    """Fills in the plain beliefs of the chains' first links, and in y[0] the log of all that was divided out."""
    guard = unpack(address, Guard)
    plain, logs = unpack(guard.plain, Links), unpack(guard.logs, Links)
    state, k, safe, y[0] = at(x, -plain.origin), plain.values, True, 0
    filtering.sum_chains(state, plain)
    for head in range(guard.count):
        belief, likelihood = at(state, slots(plain.belief)[slots(guard.heads)[head] * k]), 0.0
        for value in range(k):
            likelihood += belief[value]
        safe &= likelihood > doubles(guard.floor)[0]
    state[guard.in_logs] = not safe
    if safe:
        return
    log_filtering.sum_chains(x, y, dx, dy, guard.logs)
    for head in range(guard.count):
        first, top = slots(guard.heads)[head] * k, -math.inf
        belief, log_belief = at(state, slots(plain.belief)[first]), at(state, slots(logs.belief)[first])
        for value in range(k):
            top = max(top, log_belief[value])
        for value in range(k):
            belief[value] = math.exp(log_belief[value] - top) if top > -math.inf else 0.0
        y[0] += doubles(guard.weights)[head] * top


@native
def sum_chains_back(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, address: int) -> None:
    guard = unpack(address, Guard)
    plain, logs = unpack(guard.plain, Links), unpack(guard.logs, Links)
    state, adjoint, k, dy[0] = at(x, -plain.origin), at(dx, -plain.origin), plain.values, 0
    if not state[guard.in_logs]:
        filtering.sum_chains_back(state, adjoint, plain)
        return
    for head in range(guard.count):
        for cell in range(slots(guard.heads)[head] * k, (slots(guard.heads)[head] + 1) * k):
            belief = slots(plain.belief)[cell]
            adjoint[slots(logs.belief)[cell]], adjoint[belief] = adjoint[belief] * state[belief], 0
    log_filtering.sum_chains_back(x, y, dx, dy, guard.logs)


@native
def redraw(state: Pointer, address: int) -> None:
    guard = unpack(address, Guard)
    if state[guard.in_logs]:
        log_filtering.redraw(state, guard.log_draws)
    else:
        filtering.redraw(state, guard.plain_draws)
