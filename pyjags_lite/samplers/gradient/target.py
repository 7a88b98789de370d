"""The density that Hamiltonian paths run in, and the map from a position to the chain's values.

A skewed coordinate is warped. A count n is the nearest whole number to a position n + d, where d has the density
1 + slope * d on (-1/2, 1/2): that integrates to 1, so the counts keep their exact law, and it smooths the steps
between them. The gradient at n steers the path.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pyjags_lite.native.numba_cache import native, native_inline
from pyjags_lite.native.runtime import Pointer, Word, adjoints, at, doubles, run, slots, uniform, unpack
from pyjags_lite.samplers.gradient.warping import COORDINATE, FIELDS, unwarped, warped

_STEEPEST = 1.5
_FACTORS_TO_A_LOG = 128  # so many cannot underflow


class Plan(NamedTuple):
    count: Word
    plain: Word  # how many of the coordinates, the first, are not rescaled effects
    counts: Word  # how many of those, the first, are whole numbers
    limits: Word  # (count, 2)
    size: Word  # padded
    coordinates: Word
    on_log_scale: Word  # 1 or 0 for each
    log_density: Word
    prelude: Word
    forward: Word
    gradient: Word
    describe: Word  # a program that computes the watched slots, and the coordinates from the chain's values
    watched: Word
    watched_count: Word
    tuning: Word  # this and the next three are first slots
    metric: Word  # D, then L - 1 and L^(-1/2) - 1 in MAX_RANK slots each, then the rows of V'
    warps: Word  # how many there are, then the fields of each
    work: Word
    redraws: Word  # the sweep that redraws the nodes that were summed out
    redraw_count: Word


@native
def place(state: Pointer, plan: Plan, position: Pointer) -> bool:
    """False, with nothing written, if a count is past its limits."""
    coordinates, limits = slots(plan.coordinates), doubles(plan.limits)
    for i in range(plan.counts):
        if not limits[2 * i] <= np.rint(position[i]) <= limits[2 * i + 1]:
            return False
    for i in range(plan.counts):
        state[coordinates[i]] = np.rint(position[i]) + 0.0
    for i in range(plan.counts, plan.count):
        state[coordinates[i]] = position[i]
    for k in range(int(state[plan.warps])):
        warp = at(state, plan.warps + 1 + k * FIELDS)
        state[coordinates[int(warp[COORDINATE])]] = unwarped(warp, position[int(warp[COORDINATE])])
    return True


@native
def locate(state: Pointer, plan: Plan, position: Pointer) -> None:
    """A position that gives the chain's values."""
    for i in range(plan.count):
        position[i] = state[slots(plan.coordinates)[i]]
    for k in range(int(state[plan.warps])):
        warp = at(state, plan.warps + 1 + k * FIELDS)
        position[int(warp[COORDINATE])] = warped(warp, position[int(warp[COORDINATE])])[0]


@native_inline
def _tilt(position: float, slope: float) -> float:
    return 1 + min(max(slope, -_STEEPEST), _STEEPEST) * (position - np.rint(position))


@native
def scatter_counts(state: Pointer, plan: Plan, position: Pointer, gradient: Pointer) -> float:
    """Draw the fractions of counts that have none, and return what they add to the log density."""
    added = 0.0
    for i in range(plan.counts):
        fraction = uniform(state) - 0.5
        position[i] += fraction if 2 * uniform(state) < _tilt(fraction, gradient[i]) else -fraction
        added += math.log(_tilt(position[i], gradient[i]))
    return added


@native
def evaluate(state: Pointer, plan: Plan, position: Pointer, gradient: Pointer) -> float:
    coordinates, derivatives = slots(plan.coordinates), adjoints(state)
    if not place(state, plan, position):
        return -math.inf
    state[plan.log_density] = 0
    run(state, plan.gradient, 0)
    for i in range(plan.count):
        gradient[i] = derivatives[coordinates[i]]
        derivatives[coordinates[i]] = 0
    log_density, product = state[plan.log_density], 1.0
    for k in range(plan.counts + int(state[plan.warps])):
        if k < plan.counts:
            product *= _tilt(position[k], gradient[k])
        else:
            warp = at(state, plan.warps + 1 + (k - plan.counts) * FIELDS)
            i = int(warp[COORDINATE])
            _, slope, bend = warped(warp, state[coordinates[i]])
            gradient[i], product = (gradient[i] - bend) / slope, product / slope
        if (k + 1) % _FACTORS_TO_A_LOG == 0:
            log_density, product = log_density + math.log(product), 1.0
    return log_density if product == 1 else log_density + math.log(product)


@native
def gradients(state: Pointer, address: int, rows: int, count: int) -> None:
    """Fill in the second half of each row (position, gradient)."""
    plan = unpack(address, Plan)
    for row in range(count):
        position = at(doubles(rows), 2 * plan.size * row)
        evaluate(state, plan, position, at(position, plan.size))
