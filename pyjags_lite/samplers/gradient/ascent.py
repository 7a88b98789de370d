"""Climbs from a far start towards the posterior's bulk by L-BFGS, before a Hamiltonian update is tuned.

Hamiltonian paths shed only about half a unit of energy for each dimension at each iteration, which is too slow
from a start that is a million units away. The climb stops well short of the mode: that is not where the mass is.
"""

from __future__ import annotations

import math

from pyjags_lite.native.blocks import add_scaled, copy, dot, multiply
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.runtime import Pointer, at, doubles, unpack
from pyjags_lite.samplers.gradient.target import Plan, evaluate

MEMORY = 8
VECTORS = 6 + 2 * MEMORY  # of work space
POSITION, VARIANCE, GAIN = 0, 5, VECTORS  # where each is in it; the last is one number
_MOST_ITERATIONS, _CALM_ITERATIONS, _LONGEST_MOVE = 300, 6, 3.0


@native
def _direction(work: Pointer, variance: Pointer, n: int, pairs: int) -> None:
    """The two-loop recursion, about a diagonal that is rescaled to fit the latest pair."""
    direction, weights, history = at(work, 4 * n), at(work, VECTORS * n + 1), at(work, 6 * n)
    copy(direction, at(work, n), n)
    stretch = 1.0
    for age in range(min(pairs, MEMORY)):
        move = at(history, 2 * n * ((pairs - 1 - age) % MEMORY))
        change = at(move, n)
        weights[age] = dot(move, direction, n) / dot(move, change, n)
        add_scaled(direction, -weights[age], change, n)
        if age == 0:
            multiply(at(work, 2 * n), variance, change, n)
            stretch = dot(move, change, n) / dot(at(work, 2 * n), change, n)
    multiply(direction, variance, direction, n)
    add_scaled(direction, stretch - 1, direction, n)
    for age in range(min(pairs, MEMORY) - 1, -1, -1):
        move = at(history, 2 * n * ((pairs - 1 - age) % MEMORY))
        add_scaled(direction, weights[age] - dot(at(move, n), direction, n) / dot(move, at(move, n), n), move, n)


@native
def climb(state: Pointer, address: int, work_address: int) -> None:
    """The work space comes with the position, and with the variances: 0 holds a coordinate still."""
    plan, work = unpack(address, Plan), doubles(work_address)
    n = plan.size
    position, gradient, trial, trial_gradient = work, at(work, n), at(work, 2 * n), at(work, 3 * n)
    direction, variance = at(work, 4 * n), at(work, 5 * n)
    height, pairs, calm = evaluate(state, plan, position, gradient), 0, 0
    for _ in range(_MOST_ITERATIONS):
        _direction(work, variance, n, pairs)
        slope, step, reached = dot(gradient, direction, n), 1.0, -math.inf
        for i in range(plan.count):  # a leap could land on a plateau, such as a precision of nearly zero
            step = min(step, (_LONGEST_MOVE + abs(position[i]) + state[plan.metric + i]) / abs(direction[i]))
        for _ in range(40):
            copy(trial, position, n)
            add_scaled(trial, step, direction, n)
            reached = evaluate(state, plan, trial, trial_gradient)
            if height + 1e-4 * step * slope <= reached < math.inf and math.isfinite(dot(trial_gradient, direction, n)):
                break
            step, reached = step / 3, -math.inf
        if not reached > height:
            return
        move = at(work, (6 + 2 * (pairs % MEMORY)) * n)
        if step * (slope - dot(trial_gradient, direction, n)) > 0:
            copy(move, trial, n)
            add_scaled(move, -1.0, position, n)
            copy(at(move, n), gradient, n)
            add_scaled(at(move, n), -1.0, trial_gradient, n)
            pairs += 1
        calm = calm + 1 if reached - height < 0.3 + plan.count / 20 else 0
        copy(position, trial, 2 * n)
        work[GAIN * n] += reached - height
        height = reached
        if calm == _CALM_ITERATIONS:
            return
