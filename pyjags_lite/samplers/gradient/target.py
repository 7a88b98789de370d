"""The density that Hamiltonian paths run in, and the map from a position to the chain's values.

A skewed coordinate is warped. A count n is the nearest whole number to a position n + d, where d has the density
1 + slope * d on (-1/2, 1/2): that integrates to 1, so the counts keep their exact law, and it smooths the steps
between them. The gradient at n steers the path.
"""

import math
from typing import NamedTuple

import numpy as np

from pyjags_lite.native.numba_cache import native, native_inline
from pyjags_lite.native.program import Program
from pyjags_lite.native.records import Doubles, Fields, SlotList, Table, unpack_in
from pyjags_lite.native.runtime import Pointer, adjoints, at, doubles, run, uniform
from pyjags_lite.samplers.gradient.warping import FIELDS, Warp, unwarped, warped
from pyjags_lite.samplers.update import Sweep

_STEEPEST = 1.5  # below 2, so that a fraction's density stays well above zero
_FACTORS_TO_A_LOG = 128  # so many cannot underflow


class Tuning(Fields):
    """What a chain has learnt, and what it has counted since the window began."""

    step: float
    duration: float  # of a path; 0 asks for NUTS
    depth: int  # how often NUTS may double a path
    finest: int  # how many times as many steps a path may be given
    rank: int  # of the metric's correction
    warp_count: int
    period: int  # it runs at every so many sweeps
    sat_out: int
    is_alone: int  # nothing else moves the chain
    is_current: int  # the first point is the chain's, with its gradient
    last_height: float  # the log density before the latest step of a path
    # Dual averaging of the step:
    acceptance: float  # the rate aimed at
    averaged: int
    shortfall: float
    mean_log_step: float
    anchor: float  # the log step that it shrinks towards
    # Counts:
    iterations: int
    leapfrogs: int
    divergences: int
    dead_ends: int  # paths that failed in steps of every size
    # Draws for tuning in Python:
    records: int  # their address, or 0
    every: int
    capacity: int
    recorded: int


class InverseMass(NamedTuple):
    """D (I + V (L - I) V') D: a scale for each coordinate, and a few corrected directions."""

    scale: Table  # D
    stretches: Table  # L - 1
    root_stretches: Table  # L^(-1/2) - 1
    directions: Table  # the rows of V'


class Scratch(NamedTuple):
    points: Table
    scaled: Table
    momentum_sum: Table  # over a NUTS path
    running_sum: Table  # and with the subtree that is being built
    checkpoints: Table  # that sum and the velocity, where each open subtree began


class Plan(NamedTuple):
    dimension: int
    plain: int  # how many of the coordinates, the first, are not rescaled effects
    counts: int  # how many of those, the first, are whole numbers
    limits: Doubles  # (counts, 2)
    size: int  # padded
    coordinates: SlotList
    on_log_scale: SlotList  # 1 or 0 for each
    log_density: int  # a slot
    prelude: Program
    forward: Program
    gradient: Program
    describe: Program  # computes the watched slots, and the coordinates from the chain's values
    watched: SlotList
    watched_count: int
    metric: InverseMass
    scratch: Scratch
    tuning: Tuning
    warps: Table
    redraws: Sweep  # of the nodes that were summed out


@native_inline
def _warp(plan: Plan, number: int) -> Warp:
    row = at(plan.warps, FIELDS * number)
    return Warp(int(row[0]), row[1], row[2], row[3], row[4])


@native
def place(state: Pointer, plan: Plan, position: Pointer) -> bool:
    """False, with nothing written, if a count is past its limits."""
    coordinates, limits = plan.coordinates, plan.limits
    for i in range(plan.counts):
        if not limits[2 * i] <= np.rint(position[i]) <= limits[2 * i + 1]:
            return False
    for i in range(plan.counts):
        state[coordinates[i]] = np.rint(position[i]) + 0.0
    for i in range(plan.counts, plan.dimension):
        state[coordinates[i]] = position[i]
    for k in range(plan.tuning.warp_count):
        warp = _warp(plan, k)
        state[coordinates[warp.coordinate]] = unwarped(warp, position[warp.coordinate])
    return True


@native
def locate(state: Pointer, plan: Plan, position: Pointer) -> None:
    """A position that gives the chain's values."""
    for i in range(plan.dimension):
        position[i] = state[plan.coordinates[i]]
    for k in range(plan.tuning.warp_count):
        warp = _warp(plan, k)
        position[warp.coordinate] = warped(warp, position[warp.coordinate])[0]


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
    coordinates, derivatives = plan.coordinates, adjoints(state)
    if not place(state, plan, position):
        return -math.inf
    state[plan.log_density] = 0
    run(state, plan.gradient, 0)
    for i in range(plan.dimension):
        gradient[i] = derivatives[coordinates[i]]
        derivatives[coordinates[i]] = 0
    log_density, product = state[plan.log_density], 1.0
    for k in range(plan.counts + plan.tuning.warp_count):
        if k < plan.counts:
            product *= _tilt(position[k], gradient[k])
        else:
            warp = _warp(plan, k - plan.counts)
            i = warp.coordinate
            _, slope, bend = warped(warp, state[coordinates[i]])
            gradient[i], product = (gradient[i] - bend) / slope, product / slope
        if (k + 1) % _FACTORS_TO_A_LOG == 0:
            log_density, product = log_density + math.log(product), 1.0
    return log_density if product == 1 else log_density + math.log(product)


@native
def gradients(state: Pointer, address: int, rows: int, count: int) -> None:
    """Fill in the second half of each row (position, gradient)."""
    plan = unpack_in(state, address, Plan)
    for row in range(count):
        position = at(doubles(rows), 2 * plan.size * row)
        evaluate(state, plan, position, at(position, plan.size))
