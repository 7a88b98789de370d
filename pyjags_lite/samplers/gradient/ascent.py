"""Climbs a landscape by L-BFGS, in whatever units its coordinates have.

Hamiltonian paths shed only about half a unit of energy for each dimension at each iteration, which is too slow
from a start that is a million units away. SciPy's L-BFGS takes ten times as long on a small model, and stops short
where the density overflows.
"""

import math
from typing import NamedTuple

import numpy as np

from pyjags_lite.native.blocks import add_scaled, copy, dot, multiply
from pyjags_lite.native.memory import State
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.program import entry_point
from pyjags_lite.native.records import Doubles, Packed, unpack
from pyjags_lite.native.runtime import Pointer, at
from pyjags_lite.samplers.gradient.landscape import Landscape, height

_MEMORY = 8  # pairs of a move and the change in the gradient
_WIDEST = 3.0  # for a log or a logit: a longer move could land on a plateau, such as a precision of nearly zero
_HEIGHT, _EVALUATIONS, _ARRIVED, _TOLERANCE = range(4)


class Summit(NamedTuple):
    position: np.ndarray
    scale: np.ndarray  # of each coordinate given the others, from the curvature
    height: float
    arrived: bool  # it is no longer rising
    is_level: bool  # and its gradient agrees, as it does not at a wall, a kink or a top made of rounding errors


class _Ascent(NamedTuple):
    position: Doubles
    scale: Doubles
    free: Doubles  # 0 holds a coordinate still
    probes: Doubles  # the coordinates with one number, from 1, are nudged together; 0 keeps its scale
    nudges: Doubles
    outcome: Doubles
    variance: Doubles
    gradient: Doubles
    trial: Doubles
    trial_gradient: Doubles
    direction: Doubles
    moves: Doubles
    changes: Doubles
    weights: Doubles


class Climber:
    """It leaves the state at the last point that it tried."""

    def __init__(self, landscape: Packed[Landscape], state: State) -> None:
        size, self._landscape, self._state, self.evaluations = landscape.record.size, landscape, state, 0
        shapes = {"outcome": 4, "weights": _MEMORY, "moves": _MEMORY * size, "changes": _MEMORY * size}
        self._work = Packed(_Ascent(**{name: np.zeros(shapes.get(name, size)) for name in _Ascent._fields}))

    def climb(
        self, position: np.ndarray, scale: np.ndarray, free: np.ndarray, probes: np.ndarray, tolerance: float, most: int
    ) -> Summit:
        """Until a step gains less than ``tolerance``, or for about ``most`` evaluations. With 0 it only measures."""
        work, count = self._work.record, len(position)
        work.position[:count], work.scale[:count], work.free[:count], work.probes[:count] = (
            position,
            scale,
            free,
            probes,
        )
        work.outcome[:] = 0, 0, 0, tolerance
        entry_point(_climb, 3)(self._state.address, self._landscape.address, self._work.address, most)
        self.evaluations += int(work.outcome[_EVALUATIONS])
        position, scale, arrived = work.position[:count].copy(), work.scale[:count].copy(), bool(work.outcome[_ARRIVED])
        is_level = arrived and np.square(work.gradient[:count] * scale * free).sum() < 3 + 10 * tolerance
        return Summit(position, scale, work.outcome[_HEIGHT], arrived, bool(is_level))


@native
def _try(state: Pointer, landscape: Landscape, work: _Ascent) -> float:
    """The height at the trial point, or -Inf if it or its gradient is not finite."""
    work.outcome[_EVALUATIONS] += 1
    found = height(state, landscape, work.trial, work.trial_gradient)
    for i in range(landscape.dimension):
        if not work.free[i] and not work.probes[i]:
            work.trial_gradient[i] = 0
        if not math.isfinite(work.trial_gradient[i]):
            return -math.inf
    return found if math.isfinite(found) else -math.inf


@native
def _measure(state: Pointer, landscape: Landscape, work: _Ascent, probe: int) -> bool:
    """Set scales from the change in the gradient over a nudge. False if some nudge was too long or too short."""
    copy(work.trial, work.position, landscape.size)
    for i in range(landscape.dimension):
        if work.probes[i] == probe:
            work.trial[i] += math.copysign(max(abs(work.nudges[i]), 1e-13 * abs(work.position[i])), work.nudges[i])
    is_finite, settled = _try(state, landscape, work) > -math.inf, True
    for i in range(landscape.dimension):
        if work.probes[i] != probe:
            continue
        if not is_finite:
            work.nudges[i], settled = -1e-3 * work.nudges[i], False
            continue
        nudge, change = abs(work.trial[i] - work.position[i]), abs(work.trial_gradient[i] - work.gradient[i])
        widest = _WIDEST if landscape.is_unitless[i] else 1e6 * nudge + abs(work.position[i])
        work.scale[i] = min(math.sqrt(nudge / change), widest)
        share = change / max(abs(work.gradient[i]), 1 / work.scale[i])
        if share > 0.1 or (share < 1e-6 and not (landscape.is_unitless[i] and nudge > 1e-4)):
            work.nudges[i], settled = work.nudges[i] * min(max(1e-3 / share, 1e-4), 1e3), False
    return settled


@native
def _pair(work: _Ascent, number: int, n: int) -> tuple[Pointer, Pointer]:
    return at(work.moves, number % _MEMORY * n), at(work.changes, number % _MEMORY * n)


@native
def _find_direction(work: _Ascent, n: int, pairs: int) -> None:
    """The two-loop recursion, about a diagonal that is rescaled to fit the latest pair."""
    direction, weights, stretch = work.direction, work.weights, 1.0
    copy(direction, work.gradient, n)
    for age in range(min(pairs, _MEMORY)):
        move, change = _pair(work, pairs - 1 - age, n)
        weights[age] = dot(move, direction, n) / dot(move, change, n)
        add_scaled(direction, -weights[age], change, n)
        if age == 0:
            multiply(work.trial, work.variance, change, n)
            stretch = dot(move, change, n) / dot(work.trial, change, n)
    multiply(direction, work.variance, direction, n)
    add_scaled(direction, stretch - 1, direction, n)
    for age in range(min(pairs, _MEMORY) - 1, -1, -1):
        move, change = _pair(work, pairs - 1 - age, n)
        add_scaled(direction, weights[age] - dot(change, direction, n) / dot(move, change, n), move, n)


@native
def _line_search(state: Pointer, landscape: Landscape, work: _Ascent, slope: float) -> float:
    """Leaves a higher point in the trial and returns its height, or else -Inf."""
    n, here, longest = landscape.size, work.outcome[_HEIGHT], math.inf
    for i in range(landscape.dimension):
        reach = _WIDEST + work.scale[i] + abs(work.position[i]) / (4 if landscape.is_unitless[i] else 1)
        longest = min(longest, reach / abs(work.direction[i]))
    step, best, may_grow = min(1.0, longest), here, True
    for _ in range(40):
        copy(work.trial, work.position, n)
        add_scaled(work.trial, step, work.direction, n)
        reached = _try(state, landscape, work)
        if not reached >= max(here + 1e-4 * step * slope, best):
            step, best, may_grow = step / 3, here, False
        # Up an exponential slope, Newton's step gains only a factor of e.
        elif (
            may_grow
            and 3 * step <= longest
            and dot(work.trial_gradient, work.direction, n) > 0.33 * slope * (best == here)
        ):
            step, best = 3 * step, reached
        else:
            return reached
    return -math.inf


@native
def _ascend(state: Pointer, landscape: Landscape, work: _Ascent, most: int) -> bool:
    """True at the top. False when the evaluations are spent, or the scales are out of date."""
    n, outcome, pairs, calm, steepest = landscape.size, work.outcome, 0, 0, 0.0
    while outcome[_EVALUATIONS] < most and calm < 3:
        _find_direction(work, n, pairs)
        slope = dot(work.gradient, work.direction, n)
        steepest = max(steepest, slope)
        if slope < 1e-3 * outcome[_TOLERANCE]:
            return True
        if steepest > max(1e3, 1e6 * slope):
            return False
        reached = _line_search(state, landscape, work, slope)
        if not reached > outcome[_HEIGHT]:
            return True
        if dot(work.trial_gradient, work.direction, n) < slope:
            move, change = _pair(work, pairs, n)
            copy(move, work.trial, n)
            add_scaled(move, -1.0, work.position, n)
            copy(change, work.gradient, n)
            add_scaled(change, -1.0, work.trial_gradient, n)
            pairs += 1
        calm = calm + 1 if reached - outcome[_HEIGHT] < outcome[_TOLERANCE] else 0
        copy(work.position, work.trial, n)
        copy(work.gradient, work.trial_gradient, n)
        outcome[_HEIGHT] = reached
    return calm == 3


@native
def _climb(state: Pointer, address: int, work_address: int, most: int) -> None:
    landscape, work = unpack(address, Landscape), unpack(work_address, _Ascent)
    outcome, probes = work.outcome, 0
    copy(work.trial, work.position, landscape.size)
    outcome[_HEIGHT] = _try(state, landscape, work)
    copy(work.gradient, work.trial_gradient, landscape.size)
    for i in range(landscape.dimension):
        sign = 1 - 2 * (i * 0x9E3779B1 >> 13 & 1)  # so that the effects of other nudges in a probe tend to cancel
        work.nudges[i], probes = (
            sign * 1e-3 * min(work.scale[i], 1 if landscape.is_unitless[i] else math.inf),
            max(probes, int(work.probes[i])),
        )
    while outcome[_HEIGHT] > -math.inf:
        for probe in range(1, probes + 1):
            for _ in range(8):
                if _measure(state, landscape, work, probe):
                    break
        multiply(work.variance, work.scale, work.scale, landscape.size)
        multiply(work.variance, work.variance, work.free, landscape.size)
        before = outcome[_HEIGHT]
        is_top = _ascend(state, landscape, work, most)
        outcome[_ARRIVED] = is_top and outcome[_HEIGHT] - before < 1 + 10 * outcome[_TOLERANCE]
        if outcome[_ARRIVED] or outcome[_EVALUATIONS] >= most:
            return
