"""Climbs from a far start towards the posterior's bulk by L-BFGS, before a Hamiltonian update is tuned.

Hamiltonian paths shed only about half a unit of energy for each dimension at each iteration, which is too slow
from a start that is a million units away. The climb stops well short of the mode: that is not where the mass is.
"""

import math
from typing import NamedTuple

import numpy as np

from pyjags_lite.native.blocks import add_scaled, copy, dot, multiply
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.records import Doubles, unpack, unpack_in
from pyjags_lite.native.runtime import Pointer, at
from pyjags_lite.samplers.gradient.target import Plan, evaluate

_MEMORY = 8  # pairs of a move and the change in the gradient
_MOST_ITERATIONS, _CALM_ITERATIONS, _LONGEST_MOVE = 300, 6, 3.0


class Ascent(NamedTuple):
    position: Doubles
    variance: Doubles  # 0 holds a coordinate still
    gain: Doubles  # one number: how much the log density rose
    gradient: Doubles
    trial: Doubles
    trial_gradient: Doubles
    direction: Doubles
    moves: Doubles
    changes: Doubles
    weights: Doubles


def new_ascent(size: int) -> Ascent:
    shapes = {"gain": 1, "weights": _MEMORY, "moves": _MEMORY * size, "changes": _MEMORY * size}
    return Ascent(**{name: np.zeros(shapes.get(name, size)) for name in Ascent._fields})


@native
def _pair(work: Ascent, number: int, n: int) -> tuple[Pointer, Pointer]:
    return at(work.moves, number % _MEMORY * n), at(work.changes, number % _MEMORY * n)


@native
def _find_direction(work: Ascent, n: int, pairs: int) -> None:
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
def climb(state: Pointer, address: int, work_address: int) -> None:
    plan, work = unpack_in(state, address, Plan), unpack(work_address, Ascent)
    n, position, gradient, direction = plan.size, work.position, work.gradient, work.direction
    trial, trial_gradient = work.trial, work.trial_gradient
    height, pairs, calm = evaluate(state, plan, position, gradient), 0, 0
    for _ in range(_MOST_ITERATIONS):
        _find_direction(work, n, pairs)
        slope, step, reached = dot(gradient, direction, n), 1.0, -math.inf
        for i in range(plan.dimension):  # a long move could land on a plateau, such as a precision of nearly zero
            step = min(step, (_LONGEST_MOVE + abs(position[i]) + plan.metric.scale[i]) / abs(direction[i]))
        for _ in range(40):
            copy(trial, position, n)
            add_scaled(trial, step, direction, n)
            reached = evaluate(state, plan, trial, trial_gradient)
            if height + 1e-4 * step * slope <= reached < math.inf and math.isfinite(dot(trial_gradient, direction, n)):
                break
            step, reached = step / 3, -math.inf
        if not reached > height:
            return
        if step * (slope - dot(trial_gradient, direction, n)) > 0:
            move, change = _pair(work, pairs, n)
            copy(move, trial, n)
            add_scaled(move, -1.0, position, n)
            copy(change, gradient, n)
            add_scaled(change, -1.0, trial_gradient, n)
            pairs += 1
        calm = calm + 1 if reached - height < 0.3 + plan.dimension / 20 else 0
        copy(position, trial, n)
        copy(gradient, trial_gradient, n)
        work.gain[0] += reached - height
        height = reached
        if calm == _CALM_ITERATIONS:
            return
