"""Hamiltonian transitions: multinomial NUTS (Hoffman and Gelman 2014; Betancourt 2017), and paths of a set length.

The inverse mass matrix is D (I + V (L - I) V') D: a scale for each coordinate, and a few corrected directions.
A point is five padded vectors, then a block that starts with its log density:
momentum, velocity, gradient, acceleration (inverse mass times gradient) and position.
"""

from __future__ import annotations

import math

from pyjags_lite.native.blocks import BLOCK, add_scaled, copy, dot, multiply
from pyjags_lite.native.memory import ADAPTING
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.runtime import (
    Pointer,
    at,
    call,
    doubles,
    exponential,
    normal,
    run,
    slots,
    uniform,
    unpack,
    words,
)
from pyjags_lite.samplers.gradient.target import Plan, evaluate, locate, place, scatter_counts

MAX_DEPTH, MAX_RANK = 8, 48
POINTS, VECTORS = 4, 3 + 2 * MAX_DEPTH
_DIVERGENCE = 1000.0
_LONGEST_PATH = 5.0
_LEAP_SHARE, _QUARTER_TURN = 0.2, math.pi / 2
_SHORT_LEAP, _FARTHEST = 3.0, 25.0  # on a log scale, a longer leap must begin and end this near to zero
_FAILURE, _REFINEMENT = 6.0, 3  # the change in energy at which a path is tried again, and in how many times the steps
_LARGEST_STEP, _LARGEST_NUTS_STEP = 1.9, 1.2  # angles

# The tuning block of a chain.
(
    STEP,
    DURATION,  # of a path; 0 asks for NUTS
    DEPTH,
    RANK,
    TARGET,  # of the acceptance rate
    AVERAGED,  # dual averaging: iterations so far, the mean shortfall, the mean log step, and the log step aimed at
    SHORTFALL,
    MEAN_LOG_STEP,
    ANCHOR,
    IS_CURRENT,  # the first point is the chain's, with its gradient
    IS_ALONE,  # nothing else moves the chain
    PERIOD,  # it runs at every so many sweeps
    SAT_OUT,
    ITERATIONS,
    LEAPFROGS,
    DIVERGENCES,
    DEAD_ENDS,  # paths that failed in steps of every size
    FINEST,  # how many times as many steps a path may be given
    RECORD,  # while not 0, the address where every EVERY-th draw goes, up to CAPACITY of them
    EVERY,
    CAPACITY,
    RECORDED,
    TUNING_SIZE,
) = range(23)


@native
def _corrected(state: Pointer, plan: Plan, out: Pointer, x: Pointer, factors: int) -> None:
    """out = (I + V diag(factors) V') x"""
    n = plan.size
    copy(out, x, n)
    for k in range(int(state[plan.tuning + RANK])):
        direction = at(state, plan.metric + n + 2 * MAX_RANK + k * n)
        add_scaled(out, state[plan.metric + n + factors + k] * dot(direction, x, n), direction, n)


@native
def _inverse_mass_times(state: Pointer, plan: Plan, out: Pointer, x: Pointer) -> None:
    n, scale, scaled = plan.size, at(state, plan.metric), at(state, plan.work + POINTS * (5 * plan.size + BLOCK))
    multiply(scaled, scale, x, n)
    _corrected(state, plan, out, scaled, 0)
    multiply(out, scale, out, n)


@native
def _evaluate_point(state: Pointer, plan: Plan, point: Pointer) -> None:
    n = plan.size
    point[5 * n] = evaluate(state, plan, at(point, 4 * n), at(point, 2 * n))
    _inverse_mass_times(state, plan, at(point, 3 * n), at(point, 2 * n))


@native
def _leapfrog(state: Pointer, plan: Plan, point: Pointer, kick: float) -> None:
    """A step of angle a kicks by tan(a / 2) and drifts by sin(a), in place of a / 2 and a.

    It is as reversible and volume-preserving, and has no error at all where the metric fits a normal posterior.
    """
    n = plan.size
    add_scaled(point, kick, at(point, 2 * n), 2 * n)
    add_scaled(at(point, 4 * n), 2 * kick / (1 + kick * kick), at(point, n), n)
    _evaluate_point(state, plan, point)
    add_scaled(point, kick, at(point, 2 * n), 2 * n)
    state[plan.tuning + LEAPFROGS] += 1


@native
def _energy(point: Pointer, n: int) -> float:
    energy = 0.5 * dot(point, at(point, n), n) - point[5 * n]
    return energy if math.isfinite(energy) else math.inf


@native
def _adopt(target: Pointer, source: Pointer, n: int) -> None:
    """Copy all of a point but its momentum."""
    copy(at(target, 2 * n), at(source, 2 * n), 3 * n + BLOCK)


@native
def _path_error(state: Pointer, plan: Plan, end: Pointer, start: Pointer, angle: float, count: int) -> float:
    """Follow a path, backwards if the angle is negative, and return its change in energy."""
    n, kick = plan.size, math.tan(angle / 2)
    copy(end, start, 5 * n + BLOCK)
    for _ in range(count):
        _leapfrog(state, plan, end, kick)
        if not math.isfinite(end[5 * n]):
            break
    return _energy(end, n) - _energy(start, n)


@native
def _fixed_path(state: Pointer, plan: Plan, step: float) -> float:
    """A path that fails is tried again in finer steps, so that a chain can enter and leave a sharp corner.

    The finer path counts only if the coarser ones fail from its end as well, which keeps detailed balance: a form
    of delayed rejection (Modi, Barnett and Carpenter 2023).
    """
    n, current, tuning = plan.size, at(state, plan.work), at(state, plan.tuning)
    end, spare = at(current, 5 * n + BLOCK), at(current, 2 * (5 * n + BLOCK))
    # The duration varies, so that no direction keeps to its start or its mirror image; whole steps then fill it.
    duration = tuning[DURATION] + max(0.2 * tuning[DURATION], tuning[DURATION] - _QUARTER_TURN) * (
        2 * uniform(state) - 1
    )
    count = min(max(1, int(duration / step + 0.85)), 1 << MAX_DEPTH)
    angle, fineness = min(step, duration / count), 1
    error = _path_error(state, plan, end, current, angle, count)
    first_acceptance = 1.0 if error <= 0 else math.exp(-error) if error < _DIVERGENCE else 0.0
    tuning[DIVERGENCES] += not abs(error) < _DIVERGENCE
    while not abs(error) < _FAILURE and fineness < tuning[FINEST]:
        fineness *= _REFINEMENT
        error = _path_error(state, plan, end, current, angle / fineness, count * fineness)
    if not abs(error) < _FAILURE:  # a huge gain too: it is more likely rounding error than a better place
        tuning[DEAD_ENDS] += 1
    elif error < exponential(state):
        coarser = 1
        while (
            coarser < fineness
            and not abs(_path_error(state, plan, spare, end, -angle / coarser, count * coarser)) < _FAILURE
        ):
            coarser *= _REFINEMENT
        if coarser == fineness:
            _adopt(current, end, n)
    return first_acceptance


@native
def _no_u_turn(state: Pointer, plan: Plan, step: float) -> float:
    """Doubles the path without recursion: a checkpoint for each open subtree lets its end test for a turn."""
    n, current, tuning = plan.size, at(state, plan.work), at(state, plan.tuning)
    size = 5 * n + BLOCK
    ends, candidate = at(current, size), at(current, 3 * size)
    momentum_sum = at(current, POINTS * size + n)
    running, checkpoints = at(momentum_sum, n), at(momentum_sum, 2 * n)
    start_energy, weight, accepted, steps = _energy(current, n), 1.0, 0.0, 0
    kick = math.tan(min(step, _LARGEST_NUTS_STEP) / 2)
    copy(ends, current, size)
    copy(at(ends, size), current, size)
    copy(momentum_sum, current, n)
    for depth in range(int(tuning[DEPTH])):
        forwards = uniform(state) < 0.5
        end, new_weight, open_trees = at(ends, size * forwards), 0.0, 0
        copy(running, momentum_sum, n)
        for leaf in range(1 << depth):
            _leapfrog(state, plan, end, kick if forwards else -kick)
            steps += 1
            error = _energy(end, n) - start_energy
            if not abs(error) < _DIVERGENCE:
                tuning[DIVERGENCES] += 1
                return accepted / steps
            own = math.exp(min(-error, 600.0))
            accepted += min(own, 1.0)
            new_weight += own
            if uniform(state) * new_weight <= own:
                _adopt(candidate, end, n)
            if leaf % 2 == 0:
                copy(at(checkpoints, 2 * n * open_trees), running, n)
                copy(at(checkpoints, 2 * n * open_trees + n), at(end, n), n)
                open_trees += 1
            add_scaled(running, 1.0, end, n)
            closing, tree = leaf, open_trees
            while closing % 2:
                closing, tree = closing // 2, tree - 1
                before = at(checkpoints, 2 * n * tree)
                for velocity in (at(before, n), at(end, n)):
                    if dot(running, velocity, n) <= dot(before, velocity, n):
                        return accepted / steps
                open_trees = tree + 1
        if uniform(state) * weight < new_weight:
            _adopt(current, candidate, n)
        weight += new_weight
        copy(momentum_sum, running, n)
        if dot(momentum_sum, at(ends, n), n) <= 0 or dot(momentum_sum, at(ends, size + n), n) <= 0:
            break
        if steps * step > _LONGEST_PATH:  # a path that has come full circle can look as if it never turned
            break
    return accepted / steps


@native
def _leap(state: Pointer, plan: Plan) -> None:
    """A Metropolis move of one coordinate, of any length: no path can cross a valley to another mode."""
    n, current = plan.size, at(state, plan.work)
    trial = at(current, 5 * n + BLOCK)
    chosen = int(uniform(state) * (plan.plain if plan.plain and uniform(state) < 0.8 else plan.count))
    unit = state[plan.metric + chosen] if uniform(state) < 0.7 else 0.1
    _adopt(trial, current, n)
    trial[4 * n + chosen] += unit * normal(state) * 2 * 20 ** uniform(state)
    before = state[slots(plan.coordinates)[chosen]]
    _evaluate_point(state, plan, trial)
    after = state[slots(plan.coordinates)[chosen]]
    if slots(plan.on_log_scale)[chosen] and abs(after - before) > _SHORT_LEAP:
        if max(abs(before), abs(after)) > _FARTHEST:
            return
    if -exponential(state) < trial[5 * n] - current[5 * n] < _DIVERGENCE:
        _adopt(current, trial, n)


@native
def _tune_step(tuning: Pointer, acceptance: float) -> None:
    """Dual averaging."""
    tuning[AVERAGED] += 1
    t = tuning[AVERAGED]
    tuning[SHORTFALL] += (tuning[TARGET] - acceptance - tuning[SHORTFALL]) / (t + 10)
    log_step = min(tuning[ANCHOR] - math.sqrt(t) / 0.1 * tuning[SHORTFALL], math.log(_LARGEST_STEP))
    tuning[MEAN_LOG_STEP] += (log_step - tuning[MEAN_LOG_STEP]) * t**-0.75
    tuning[STEP] = math.exp(log_step)


@native
def _record(state: Pointer, plan: Plan) -> None:
    tuning, n = at(state, plan.tuning), plan.size
    row = at(doubles(words(tuning)[RECORD]), int(tuning[RECORDED]) * (2 * n + plan.watched_count + 1))
    for i in range(plan.count):
        row[i] = state[slots(plan.coordinates)[i]]
    copy(at(row, n), at(state, plan.work + 2 * n), n)
    run(state, plan.describe, 0)
    for i in range(plan.watched_count):
        row[2 * n + i] = state[slots(plan.watched)[i]]
    row[2 * n + plan.watched_count] = state[plan.work + 5 * n]
    tuning[RECORDED] += 1


@native
def update(state: Pointer, address: int) -> None:
    plan = unpack(address, Plan)
    n, current, tuning, coordinates = plan.size, at(state, plan.work), at(state, plan.tuning), slots(plan.coordinates)
    position, noise = at(current, 4 * n), at(current, n)
    tuning[SAT_OUT] += 1
    if tuning[SAT_OUT] < tuning[PERIOD]:
        return
    tuning[SAT_OUT] = 0
    if not tuning[IS_CURRENT]:
        run(state, plan.prelude, 0)
        run(state, plan.describe, 0)
        locate(state, plan, position)
        _evaluate_point(state, plan, current)
        current[5 * n] += scatter_counts(state, plan, position, at(current, 2 * n))
        tuning[IS_CURRENT] = tuning[IS_ALONE]
    if plan.count and uniform(state) < _LEAP_SHARE:
        _leap(state, plan)
    for i in range(n):
        noise[i] = normal(state) if i < plan.count else 0.0
    _corrected(state, plan, current, noise, MAX_RANK)
    for i in range(plan.count):
        current[i] /= state[plan.metric + i]
    _inverse_mass_times(state, plan, at(current, n), current)
    step = tuning[STEP] * (0.8 + 0.3 * uniform(state))  # varied, to avoid resonance
    acceptance = _fixed_path(state, plan, step) if tuning[DURATION] else _no_u_turn(state, plan, step)
    tuning[ITERATIONS] += 1
    evaluated, elsewhere = noise, False  # where the density was last evaluated, and whether the chain is not there
    for i in range(plan.count):
        evaluated[i] = state[coordinates[i]]
    place(state, plan, position)
    for i in range(plan.count):
        elsewhere |= state[coordinates[i]] != evaluated[i]
    if elsewhere:
        run(state, plan.forward, 0)
    for redraw in range(plan.redraw_count):
        call(words(plan.redraws)[2 * redraw], state, words(plan.redraws)[2 * redraw + 1])
    if words(state)[ADAPTING]:
        _tune_step(tuning, acceptance)
        if words(tuning)[RECORD] and tuning[RECORDED] < tuning[CAPACITY] and tuning[ITERATIONS] % tuning[EVERY] == 0:
            _record(state, plan)
