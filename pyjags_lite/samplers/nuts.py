"""One gradient-based update for all the smooth continuous nodes, given the rest, and its tuning."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pyjags_lite.graph.densities import Free
from pyjags_lite.graph.joint import Joint
from pyjags_lite.native.blocks import BLOCK, padded
from pyjags_lite.native.definitions import RoutineCall, slots_read
from pyjags_lite.native.memory import State
from pyjags_lite.native.program import Program, entry_point
from pyjags_lite.native.runtime import Packed
from pyjags_lite.samplers import hamiltonian as h
from pyjags_lite.samplers.metric import Metric, diagonal, estimate_metric
from pyjags_lite.samplers.noncentring import Effects, find_effects, measured_h, retune
from pyjags_lite.samplers.objective import build_objective
from pyjags_lite.samplers.summing import Summed
from pyjags_lite.samplers.update import Sweep, Update
from pyjags_lite.symbolic import Expr, ops, walk
from pyjags_lite.symbolic.derivative import reads_state

_LAST_METRIC = 0.7  # of the way through adaptation; after it the length of a path is tuned
_MOST_RECORDED, _RECORD_BUDGET = 300, 4_000_000  # draws, and numbers
_PROBES = 64
_NUTS_ACCEPTANCE, _ACCEPTANCE = 0.8, 0.9
_EASY_LEAPFROGS = 8  # NUTS paths this short show that the metric fits
# A quarter turn gives an independent draw. A little more makes up for the rejections.
_TURN, _CORRELATION = 1.9, -0.2
_ROUGH = (ops.abrupt, ops.floor, ops.trunc, ops.rint)


def rough_slots(joint: Joint) -> np.ndarray:
    """Marks what reaches the density through a comparison, rounding or a subscript, where gradients say nothing."""
    seeds = []
    for step in [*joint.stored, *joint.factors]:
        if isinstance(step, RoutineCall):
            seeds += step.read() if step.routine.backward is None else []
            continue
        inner: list[Expr] = [
            a for node in walk([step.expr]) if node.op in _ROUGH or node.op is ops.pick for a in node.args
        ]
        seeds += [slots_read(node) for node in walk(inner) if reads_state(node)]
    return joint.dependencies.ancestors(*seeds)


def propose(joint: Joint, block: Sequence[Free], summed: Summed) -> Nuts:
    slots = joint.graph.space.slots
    effects = find_effects(joint, block)
    coordinates = np.concatenate([np.zeros(0, np.int32), *[free.slots for free in block]])
    plain = coordinates[~np.isin(coordinates, np.concatenate([coordinates[:0], *[g.replaced.ravel() for g in effects]]))]
    coordinates = np.concatenate([plain, *[group.coordinates.ravel() for group in effects]])
    factors = [*summed.factors, *[(group.log_jacobian, group.description.rows) for group in effects]]
    steps = [*joint.stored, *summed.steps, *[step for group in effects for step in group.definitions]]
    objective = build_objective(slots, coordinates, factors, steps, joint.is_stored)
    size, watched = padded(len(coordinates)), np.concatenate([coordinates[:0], *[group.watched.ravel() for group in effects]])
    slots.reserve(-slots.size % BLOCK)
    metric = slots.reserve(size + 2 * h.MAX_RANK + _most_directions(len(coordinates)) * size, 0)
    work = slots.reserve(h.POINTS * (5 * size + BLOCK) + h.VECTORS * size, 0)
    programs = (
        objective.prelude,
        objective.forward,
        objective.gradient,
        Program([group.description for group in effects]),
    )
    redraw = (Sweep(summed.redraws), len(summed.redraws))
    layout = (watched.astype(np.int32), len(watched), slots.reserve(h.TUNING_SIZE, 0), metric, work)
    plan = h.Plan(
        len(coordinates), size, coordinates.astype(np.int32), objective.log_density, *programs, *layout, *redraw
    )  # type: ignore[call-arg, arg-type]
    reason = "the density is smooth in these nodes, so its gradient can move them all at once"
    if effects:
        names = ", ".join(dict.fromkeys(group.name for group in effects))
        reason += f"; the effects {names} are rescaled by their spread, to remove the funnel"
    return Nuts("NUTS", reason, block, h.update, Packed(plan), effects, summed)


def _most_directions(dimension: int) -> int:
    return min(h.MAX_RANK, dimension, _RECORD_BUDGET // max(dimension, 1) // 10)


@dataclass(eq=False)
class Nuts(Update):
    """NUTS explores while the metric is learnt. Then, where it is safe, paths of a set length do as well for less."""

    effects: list[Effects]
    summed: Summed
    alone: bool = False
    _records: dict[int, np.ndarray] = field(default_factory=dict)

    @property
    def _plan(self) -> h.Plan:
        return self.plan.record  # type: ignore[return-value]

    def parts(self) -> list[Update]:
        return [self, *self.summed.redraws]

    def tuning(self, state: State) -> np.ndarray:
        return state.values[self._plan.tuning : self._plan.tuning + h.TUNING_SIZE]

    def forget(self, state: State) -> None:
        self.tuning(state)[[h.IS_CURRENT, h.IS_ALONE]] = 0, self.alone

    def begin_window(self, state: State, progress: float, length: int) -> None:
        plan, tuning = self._plan, self.tuning(state)
        if not tuning[h.STEP]:
            self._start(state)
        width = 2 * plan.size + plan.watched_count
        every = math.ceil(length / max(10, min(_MOST_RECORDED, _RECORD_BUDGET // max(width, 1))))
        self._records[id(state)] = records = np.zeros((length // every, width))
        tuning.view(np.int64)[h.RECORD] = records.ctypes.data
        tuning[[h.EVERY, h.CAPACITY, h.RECORDED]] = every, len(records), 0
        tuning[[h.ITERATIONS, h.LEAPFROGS, h.DIVERGENCES]] = 0
        tuning[h.DEPTH] = 5 if progress < 0.15 else 7 if progress < 0.5 else h.MAX_DEPTH
        tuning[h.TARGET] = _ACCEPTANCE if tuning[h.DURATION] else _NUTS_ACCEPTANCE
        tuning[[h.AVERAGED, h.SHORTFALL, h.MEAN_LOG_STEP, h.ANCHOR]] = 0, 0, *[math.log(tuning[h.STEP])] * 2
        self.forget(state)

    def end_window(self, state: State, progress: float) -> None:
        plan, tuning = self._plan, self.tuning(state)
        tuning.view(np.int64)[h.RECORD] = 0
        tuning[h.STEP] = math.exp(tuning[h.MEAN_LOG_STEP])
        records = self._records.pop(id(state))[: int(tuning[h.RECORDED])]
        if len(records) < 4 or not plan.count:
            return
        if progress > _LAST_METRIC:
            self._tune_duration(state, records[:, : plan.count])
            return
        records = records[len(records) // 3 :] if progress < 0.15 else records
        points = self._reparameterised(state, records) if self.effects else records
        points = points[np.isfinite(points[:, : 2 * plan.size]).all(axis=1)]
        if len(points) >= 3:
            draws, gradients = points[:, : plan.count], points[:, plan.size : plan.size + plan.count]
            most = _most_directions(plan.count) * (progress > 0.15 or len(draws) > 2 * plan.count)
            metric = estimate_metric(draws, gradients, self._metric(state), most, plan.gradient.work)  # type: ignore[attr-defined]
            self._set_metric(state, metric)
            if progress < 0.15:
                tuning[h.STEP] = max(tuning[h.STEP], 0.3 * plan.count**-0.25)
            elif progress == _LAST_METRIC or tuning[h.LEAPFROGS] < _EASY_LEAPFROGS * tuning[h.ITERATIONS]:
                widest = math.sqrt((draws.var(axis=0) / metric.marginal_variances()).max()) if self.alone else 1
                tuning[h.DURATION] = _TURN * min(max(widest, 1), 2)
        self.forget(state)

    def struggles(self, state: State) -> bool:
        tuning = self.tuning(state)
        return bool(
            tuning[h.DIVERGENCES] > 0.03 * tuning[h.ITERATIONS] or tuning[h.LEAPFROGS] > 300 * tuning[h.ITERATIONS]
        )

    def _tune_duration(self, state: State, draws: np.ndarray) -> None:
        """Lengthen the paths if some coordinate still remembers its last value, and shorten them if none does."""
        tuning = self.tuning(state)
        if not tuning[h.DURATION] or tuning[h.EVERY] > 1 or not self.alone:  # other updates would get the blame
            return
        jumps = np.diff(draws, axis=0)
        jumps = jumps[jumps[:, 0] != 0]
        if len(jumps) > 10:
            chance = math.sqrt(2 * math.log(1 + draws.shape[1]) / len(draws))
            worst = (1 - (jumps**2).mean(axis=0) / (2 * draws.var(axis=0) + 1e-300)).max() - 0.7 * chance
            tuning[h.DURATION] *= np.clip(math.acos(_CORRELATION) / math.acos(np.clip(worst, -1, 0.99)), 0.8, 1.3)

    def _metric(self, state: State) -> Metric:
        plan, rank = self._plan, int(self.tuning(state)[h.RANK])
        scale, rest = state.values[plan.metric : plan.metric + plan.count], state.values[plan.metric + plan.size :]
        directions = rest[2 * h.MAX_RANK : 2 * h.MAX_RANK + rank * plan.size].reshape(rank, plan.size)
        return Metric(scale.copy(), rest[:rank] + 1, directions[:, : plan.count].copy())

    def _set_metric(self, state: State, metric: Metric) -> None:
        plan, rank = self._plan, len(metric.variances)
        state.values[plan.metric : plan.metric + plan.count], rest = (
            metric.scale,
            state.values[plan.metric + plan.size :],
        )
        rest[:rank], rest[h.MAX_RANK : h.MAX_RANK + rank] = metric.variances - 1, metric.variances**-0.5 - 1
        rest[2 * h.MAX_RANK : 2 * h.MAX_RANK + rank * plan.size].reshape(rank, plan.size)[:, : plan.count] = (
            metric.directions
        )
        self.tuning(state)[h.RANK] = rank

    def _with_gradients(self, state: State, positions: np.ndarray) -> np.ndarray:
        """Rows of (position, gradient), both padded. The chain's values are left as they were."""
        plan, before = self._plan, state.values.copy()
        rows = np.zeros((len(positions), 2 * plan.size))
        rows[:, : plan.count] = positions
        entry_point(h.gradients, 3)(state.address, self.plan.address, rows.ctypes.data, len(rows))
        state.values[:] = before
        return rows

    def _curvatures(self, state: State, position: np.ndarray, steps: np.ndarray, members: np.ndarray) -> np.ndarray:
        """Minus the Hessian within each column of ``members``, probing several columns at a time where there are many."""
        size, count = members.shape
        probes = min(count, _PROBES // size, max(2, _RECORD_BUDGET // self._plan.size // size))
        probe = 1 + np.arange(size)[:, None] * probes + np.arange(count) % probes
        shift = steps[members] * np.random.default_rng(0).choice([-1, 1], members.shape)
        positions = np.tile(position, (1 + size * probes, 1))
        positions[probe, members] += shift
        gradients = self._with_gradients(state, positions)[:, self._plan.size :]
        with np.errstate(all="ignore"):
            change = gradients[0, members] - gradients[probe[:, None], members]
            return np.nan_to_num(change / shift[:, None], posinf=0, neginf=0)

    def _members(self, group: Effects) -> np.ndarray:
        """Where a group's coordinates are in a position."""
        return group.coordinates - group.coordinates[0, 0] + (self._plan.coordinates == group.coordinates[0, 0]).argmax()

    def _position(self, state: State) -> np.ndarray:
        self._plan.prelude.run(state)  # type: ignore[attr-defined]
        self._plan.describe.run(state)  # type: ignore[attr-defined]
        return state.values[self._plan.coordinates]

    def _start(self, state: State) -> None:
        """A first metric from the curvature and the slope at the starting point."""
        plan = self._plan
        self._set_metric(state, diagonal(np.ones(plan.count)))
        self.tuning(state)[h.STEP] = 0.25
        if not plan.count:
            return
        self._position(state)
        if self.effects:
            watched = state.values[plan.watched][None]
            self._reparameterised(state, np.hstack([np.zeros((1, 2 * plan.size)), watched]))
        position = self._position(state)
        slope = np.nan_to_num(self._with_gradients(state, position[None])[0, plan.size : plan.size + plan.count])
        steps = 1e-6 / np.sqrt(1 + abs(slope)) + 1e-9 * abs(position)
        curvature = abs(self._curvatures(state, position, steps, np.arange(plan.count)[None])[0, 0])
        self._set_metric(state, diagonal(1 / np.sqrt(np.maximum(curvature, np.minimum(abs(slope), 1)) + 1e-2)))

    def _measured(self, state: State, position: np.ndarray, curvatures: list[np.ndarray]) -> list[np.ndarray]:
        plan, before = self._plan, state.values.copy()
        state.values[plan.coordinates] = position
        plan.forward.run(state)  # type: ignore[attr-defined]
        plan.describe.run(state)  # type: ignore[attr-defined]
        measured = [measured_h(group, state.values, found) for group, found in zip(self.effects, curvatures, strict=True)]
        state.values[:] = before
        return measured

    def _reparameterised(self, state: State, records: np.ndarray) -> np.ndarray:
        """Retune each group of effects, and return the recorded points in the new coordinates."""
        plan, position = self._plan, self._position(state)
        steps = 1e-4 * self._metric(state).scale
        if len(records) >= 20:  # a central point speaks for the posterior better than the last draw
            position = np.median(records[:, : plan.count], axis=0)
        curvatures = [self._curvatures(state, position, steps, self._members(group)) for group in self.effects]
        measured = self._measured(state, position, curvatures)
        positions, first = records[:, : plan.count].copy(), 2 * plan.size
        for group, found in zip(self.effects, measured, strict=True):
            watched = records[:, first : (first := first + group.watched.size)]
            positions[:, self._members(group).ravel()] = retune(group, state.values, watched, found)
        return self._with_gradients(state, positions)
