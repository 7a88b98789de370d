"""Hamiltonian transitions: multinomial NUTS (Hoffman and Gelman 2014; Betancourt 2017), and paths of a set length."""

import math
from typing import NamedTuple

from pyjags_lite.native.blocks import BLOCK, add_scaled, copy, dot, multiply
from pyjags_lite.native.memory import ADAPTING, DIVERGENCES, PATH_STEP_SIZE, PATH_STEPS, Slots
from pyjags_lite.native.numba_cache import native, native_inline
from pyjags_lite.native.records import Table, unpack_in
from pyjags_lite.native.runtime import Pointer, at, doubles, exponential, normal, run, uniform, words
from pyjags_lite.samplers.gradient.target import Plan, Scratch, Tuning, evaluate, locate, place, scatter_counts
from pyjags_lite.samplers.update import run_sweep

_MAX_DEPTH = 8  # a path has at most 2 to this power of steps
_DIVERGENCE = 1000.0  # the change in energy that Hoffman and Gelman call one
_LONGEST_PATH = 5.0  # an angle, short of a full circle
_JUMP_SHARE, _QUARTER_TURN = 0.2, math.pi / 2
_SHORT_JUMP, _FARTHEST = 3.0, 25.0  # on a log scale, a longer jump must begin and end this near to zero
_FAILURE, _REFINEMENT = 6.0, 3  # the change in energy at which a path is tried again, and in how many times the steps
_LARGEST_STEP, _LARGEST_NUTS_STEP = 1.9, 1.2  # angles


class Point(NamedTuple):
    """Padded vectors that lie one after another, so that one operation can cover neighbours."""

    momentum: Pointer
    velocity: Pointer
    gradient: Pointer
    acceleration: Pointer  # the inverse mass times the gradient
    position: Pointer
    log_density: Pointer  # one number, in a block of its own


_VECTORS = len(Point._fields) - 1
_CURRENT, _END, _OTHER_END, _CANDIDATE, _POINTS = range(5)


def new_scratch(slots: Slots, size: int) -> Scratch:
    return Scratch(
        points=Table.new(slots, _POINTS * (_VECTORS * size + BLOCK)),
        scaled=Table.new(slots, size),
        momentum_sum=Table.new(slots, size),
        running_sum=Table.new(slots, size),
        checkpoints=Table.new(slots, 2 * _MAX_DEPTH * size),
    )


@native
def _point(plan: Plan, number: int) -> Point:
    n = plan.size
    first = at(plan.scratch.points, number * (_VECTORS * n + BLOCK))
    return Point(first, at(first, n), at(first, 2 * n), at(first, 3 * n), at(first, 4 * n), at(first, 5 * n))


@native_inline
def _duplicate(target: Point, source: Point, n: int) -> None:
    copy(target.momentum, source.momentum, _VECTORS * n + BLOCK)


@native
def _adopt(target: Point, source: Point, n: int) -> None:
    """Copy all of a point but its momentum and velocity."""
    copy(target.gradient, source.gradient, (_VECTORS - 2) * n + BLOCK)


@native
def _corrected(plan: Plan, out: Pointer, x: Pointer, stretches: Table) -> None:
    """out = (I + V diag(stretches) V') x"""
    n = plan.size
    copy(out, x, n)
    for k in range(plan.tuning.rank):
        direction = at(plan.metric.directions, k * n)
        add_scaled(out, stretches[k] * dot(direction, x, n), direction, n)


@native
def _inverse_mass_times(plan: Plan, out: Pointer, x: Pointer) -> None:
    multiply(plan.scratch.scaled, plan.metric.scale, x, plan.size)
    _corrected(plan, out, plan.scratch.scaled, plan.metric.stretches)
    multiply(out, plan.metric.scale, out, plan.size)


@native
def _evaluate_point(state: Pointer, plan: Plan, point: Point) -> None:
    point.log_density[0] = evaluate(state, plan, point.position, point.gradient)
    _inverse_mass_times(plan, point.acceleration, point.gradient)


@native
def _leapfrog(state: Pointer, plan: Plan, point: Point, kick: float) -> None:
    """A step of angle a kicks by tan(a / 2) and drifts by sin(a), in place of a / 2 and a.

    It is as reversible and volume-preserving, and has no error at all where the metric fits a normal posterior.
    """
    n = plan.size
    add_scaled(point.momentum, kick, point.gradient, 2 * n)  # and the velocity by the acceleration
    add_scaled(point.position, 2 * kick / (1 + kick * kick), point.velocity, n)
    _evaluate_point(state, plan, point)
    add_scaled(point.momentum, kick, point.gradient, 2 * n)
    plan.tuning.leapfrogs += 1


@native
def _energy(point: Point, n: int) -> float:
    energy = 0.5 * dot(point.momentum, point.velocity, n) - point.log_density[0]
    return energy if math.isfinite(energy) else math.inf


@native
def _path_error(state: Pointer, plan: Plan, end: Point, start: Point, angle: float, count: int) -> float:
    """Follow a path, backwards if the angle is negative, and return its change in energy."""
    n, kick = plan.size, math.tan(angle / 2)
    _duplicate(end, start, n)
    for _ in range(count):
        plan.tuning.last_height = end.log_density[0]
        _leapfrog(state, plan, end, kick)
        if not math.isfinite(end.log_density[0]):
            break
    return _energy(end, n) - _energy(start, n)


@native
def _report_divergence(state: Pointer, plan: Plan, end: Point, start: Point) -> None:
    """A path that was sound until its density vanished has only met a wall, along which other updates can move."""
    at_wall = not math.isfinite(end.log_density[0]) and start.log_density[0] - plan.tuning.last_height < _DIVERGENCE
    if plan.tuning.is_alone or not at_wall:
        state[DIVERGENCES] += 1


@native
def _fixed_path(state: Pointer, plan: Plan, step: float) -> float:
    """A path that fails is tried again in finer steps, so that a chain can enter and leave a sharp corner.

    The finer path counts only if the coarser ones fail from its end as well, which keeps detailed balance: a form
    of delayed rejection (Modi, Barnett and Carpenter 2023).
    """
    n, tuning = plan.size, plan.tuning
    current, end, spare = _point(plan, _CURRENT), _point(plan, _END), _point(plan, _OTHER_END)
    # The duration varies, so that no direction keeps to its start or its mirror image; whole steps then fill it.
    duration = tuning.duration + max(0.2 * tuning.duration, tuning.duration - _QUARTER_TURN) * (2 * uniform(state) - 1)
    count = min(max(1, int(duration / step + 0.85)), 1 << _MAX_DEPTH)
    angle, fineness = min(step, duration / count), 1
    error = _path_error(state, plan, end, current, angle, count)
    first_acceptance = 1.0 if error <= 0 else math.exp(-error) if error < _DIVERGENCE else 0.0
    tuning.divergences += not abs(error) < _DIVERGENCE
    while not abs(error) < _FAILURE and fineness < tuning.finest:
        fineness *= _REFINEMENT
        error = _path_error(state, plan, end, current, angle / fineness, count * fineness)
    if not abs(error) < _FAILURE:  # a huge gain too: it is more likely rounding error than a better place
        tuning.dead_ends += 1
        if not abs(error) < _DIVERGENCE:
            _report_divergence(state, plan, end, current)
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
    n, tuning = plan.size, plan.tuning
    current, candidate = _point(plan, _CURRENT), _point(plan, _CANDIDATE)
    back, front = _point(plan, _END), _point(plan, _OTHER_END)
    momentum_sum, running, checkpoints = plan.scratch.momentum_sum, plan.scratch.running_sum, plan.scratch.checkpoints
    start_energy, weight, accepted, steps = _energy(current, n), 1.0, 0.0, 0
    kick = math.tan(min(step, _LARGEST_NUTS_STEP) / 2)
    _duplicate(back, current, n)
    _duplicate(front, current, n)
    copy(momentum_sum, current.momentum, n)
    for depth in range(tuning.depth):
        forwards = uniform(state) < 0.5
        end, new_weight, open_trees = front if forwards else back, 0.0, 0
        copy(running, momentum_sum, n)
        for leaf in range(1 << depth):
            tuning.last_height = end.log_density[0]
            _leapfrog(state, plan, end, kick if forwards else -kick)
            steps += 1
            error = _energy(end, n) - start_energy
            if not abs(error) < _DIVERGENCE:
                tuning.divergences += 1
                _report_divergence(state, plan, end, current)
                return accepted / steps
            own = math.exp(min(-error, 600.0))
            accepted += min(own, 1.0)
            new_weight += own
            if uniform(state) * new_weight <= own:
                _adopt(candidate, end, n)
            if leaf % 2 == 0:
                copy(at(checkpoints, 2 * n * open_trees), running, n)
                copy(at(checkpoints, 2 * n * open_trees + n), end.velocity, n)
                open_trees += 1
            add_scaled(running, 1.0, end.momentum, n)
            closing, tree = leaf, open_trees
            while closing % 2:
                closing, tree = closing // 2, tree - 1
                before = at(checkpoints, 2 * n * tree)
                for velocity in (at(before, n), end.velocity):
                    if dot(running, velocity, n) <= dot(before, velocity, n):
                        return accepted / steps
                open_trees = tree + 1
        if uniform(state) * weight < new_weight:
            _adopt(current, candidate, n)
        weight += new_weight
        copy(momentum_sum, running, n)
        if dot(momentum_sum, back.velocity, n) <= 0 or dot(momentum_sum, front.velocity, n) <= 0:
            break
        if steps * step > _LONGEST_PATH:  # a path that has come full circle can look as if it never turned
            break
    return accepted / steps


@native
def _jump(state: Pointer, plan: Plan) -> None:
    """A Metropolis jump of one coordinate, of any length: no path can cross a valley to another mode."""
    current, trial = _point(plan, _CURRENT), _point(plan, _END)
    chosen = int(uniform(state) * (plan.plain if plan.plain and uniform(state) < 0.8 else plan.dimension))
    unit = plan.metric.scale[chosen] if uniform(state) < 0.7 else 0.1
    _adopt(trial, current, plan.size)
    trial.position[chosen] += unit * normal(state) * 2 * 20 ** uniform(state)
    before = state[plan.coordinates[chosen]]
    _evaluate_point(state, plan, trial)
    after = state[plan.coordinates[chosen]]
    if plan.on_log_scale[chosen] and abs(after - before) > _SHORT_JUMP:
        if max(abs(before), abs(after)) > _FARTHEST:
            return
    if -exponential(state) < trial.log_density[0] - current.log_density[0] < _DIVERGENCE:
        _adopt(current, trial, plan.size)


@native
def _tune_step(tuning: Tuning, acceptance: float) -> None:
    """Dual averaging."""
    tuning.averaged += 1
    t = tuning.averaged
    tuning.shortfall += (tuning.acceptance - acceptance - tuning.shortfall) / (t + 10)
    log_step = min(tuning.anchor - math.sqrt(t) / 0.1 * tuning.shortfall, math.log(_LARGEST_STEP))
    tuning.mean_log_step += (log_step - tuning.mean_log_step) * t**-0.75
    tuning.step = math.exp(log_step)


@native
def _record(state: Pointer, plan: Plan) -> None:
    """A row is the coordinates, the gradient, the watched slots and the log density."""
    tuning, n, current = plan.tuning, plan.size, _point(plan, _CURRENT)
    row = at(doubles(tuning.records), tuning.recorded * (2 * n + plan.watched_count + 1))
    for i in range(plan.dimension):
        row[i] = state[plan.coordinates[i]]
    copy(at(row, n), current.gradient, n)
    run(state, plan.describe, 0)
    for i in range(plan.watched_count):
        row[2 * n + i] = state[plan.watched[i]]
    row[2 * n + plan.watched_count] = current.log_density[0]
    tuning.recorded += 1


@native
def update(state: Pointer, address: int) -> None:
    plan = unpack_in(state, address, Plan)
    current, tuning, coordinates = _point(plan, _CURRENT), plan.tuning, plan.coordinates
    position, noise = current.position, current.velocity
    tuning.sat_out += 1
    if tuning.sat_out < tuning.period:
        return
    tuning.sat_out = 0
    if not tuning.is_current:
        run(state, plan.prelude, 0)
        run(state, plan.describe, 0)
        locate(state, plan, position)
        _evaluate_point(state, plan, current)
        current.log_density[0] += scatter_counts(state, plan, position, current.gradient)
        tuning.is_current = tuning.is_alone
    if plan.dimension and uniform(state) < _JUMP_SHARE:
        _jump(state, plan)
    for i in range(plan.size):
        noise[i] = normal(state) if i < plan.dimension else 0.0
    _corrected(plan, current.momentum, noise, plan.metric.root_stretches)
    for i in range(plan.dimension):
        current.momentum[i] /= plan.metric.scale[i]
    _inverse_mass_times(plan, current.velocity, current.momentum)
    step = tuning.step * (0.8 + 0.3 * uniform(state))  # varied, to avoid resonance
    before = tuning.leapfrogs
    acceptance = _fixed_path(state, plan, step) if tuning.duration else _no_u_turn(state, plan, step)
    state[PATH_STEPS], state[PATH_STEP_SIZE] = tuning.leapfrogs - before, step
    tuning.iterations += 1
    evaluated, elsewhere = noise, False  # where the density was last evaluated, and whether the chain is not there
    for i in range(plan.dimension):
        evaluated[i] = state[coordinates[i]]
    place(state, plan, position)
    for i in range(plan.dimension):
        elsewhere |= state[coordinates[i]] != evaluated[i]
    if elsewhere:
        run(state, plan.forward, 0)
    run_sweep(state, plan.redraws)
    if words(state)[ADAPTING]:
        _tune_step(tuning, acceptance)
        if tuning.records and tuning.recorded < tuning.capacity and tuning.iterations % tuning.every == 0:
            _record(state, plan)
