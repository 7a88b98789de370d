"""One gradient-based update for all the smooth continuous nodes, given the rest, and its tuning."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from pyjags_lite.graph.density.densities import ParameterBlock
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.graph.nodes import Nodes
from pyjags_lite.graph.variables import Variable
from pyjags_lite.native.blocks import BLOCK
from pyjags_lite.native.definitions import Definition, RoutineCall, slots_read
from pyjags_lite.native.dependencies import Dependencies
from pyjags_lite.native.memory import State
from pyjags_lite.native.records import Packed, Table
from pyjags_lite.samplers.gradient import paths
from pyjags_lite.samplers.gradient.landscape import Landscape, build_landscape
from pyjags_lite.samplers.gradient.metric import diagonal, estimate_metric
from pyjags_lite.samplers.gradient.noncentring import Effects, find_effects, keeps_a_funnel
from pyjags_lite.samplers.gradient.surface import BUDGET, Surface
from pyjags_lite.samplers.gradient.target import InverseMass, Plan, Tuning
from pyjags_lite.samplers.gradient.warping import (
    FIELDS,
    NO_WARPS,
    apply_warps,
    fit_warps,
    unwarp_gradients,
    with_powers,
)
from pyjags_lite.samplers.summed import Summed
from pyjags_lite.samplers.update import Phase, Sweep, Update
from pyjags_lite.symbolic import Expr, ops, walk
from pyjags_lite.symbolic.derivative import reads_state

METHOD = "Hamiltonian"
_MAX_RANK = 48  # of the metric's correction; a whole number of blocks
_MOST_RECORDED, _FIRST_STEP = 300, 0.3
_MOST_DIVERGENT = 0.02  # of the paths; sound fits lose fewer while their step is tuned
_FINEST = 27
_MOST_RESPONSES = 64  # each takes a pass over the graph
_SHARE, _LONGEST_PERIOD = 4, 10  # paths get so many times the work of the Gibbs updates beside them, or this period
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


def _flat(tables: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.int32), *[table.ravel() for table in tables]]).astype(np.int32)


def propose(
    joint: Joint, block: Sequence[ParameterBlock], counts: Sequence[ParameterBlock], summed: Summed
) -> Hamiltonian:
    slots = joint.graph.space.slots
    effects = find_effects(joint, block, summed)
    plain = _flat(free.slots for free in [*counts, *block])
    limits = np.hstack([np.zeros((2, 0)), *[free.limits for free in counts if free.limits is not None]]).T.copy()
    plain = plain[~np.isin(plain, _flat(group.replaced for group in effects))]
    landscape = build_landscape(joint, plain, summed, effects)
    coordinates, size, watched = landscape.coordinates, landscape.size, _flat(group.watched for group in effects)
    slots.reserve(-slots.size % BLOCK)  # so that the vectors are aligned
    plan = Plan(
        dimension=len(coordinates),
        plain=len(plain),
        counts=len(limits),
        limits=limits,
        size=size,
        coordinates=coordinates,
        on_log_scale=_flat([joint.on_log_scale[moved] for moved in (plain, *[group.replaced for group in effects])]),
        log_density=landscape.log_density,
        prelude=landscape.prelude,
        forward=landscape.forward,
        gradient=landscape.gradient,
        describe=landscape.describe,
        watched=watched,
        watched_count=len(watched),
        metric=InverseMass(
            scale=Table.new(slots, size),
            stretches=Table.new(slots, _MAX_RANK),
            root_stretches=Table.new(slots, _MAX_RANK),
            directions=Table.new(slots, _most_directions(len(coordinates)) * size),
        ),
        scratch=paths.new_scratch(slots, size),
        tuning=Tuning(slots),
        warps=Table.new(slots, FIELDS * len(coordinates)),
        redraws=Sweep(summed.redraws),
    )
    reason = "the density is smooth in these nodes, so its gradient can move them all at once"
    if effects:
        names = ", ".join(dict.fromkeys(group.name for group in effects))
        reason += f"; the effects {names} are rescaled by their spread, to remove the funnel"
    if counts:
        reason += "; the counts are large enough to move with them"
    held, in_funnel = spreads(joint, block, effects, summed)[coordinates], keeps_a_funnel(joint, block, effects)
    held[: len(limits)] = True
    moves = [*counts, *block]
    return Hamiltonian(
        METHOD, reason, moves, paths.update, Packed(plan), Packed(landscape), effects, summed, held, in_funnel
    )


def _saturated(joint: Joint, moved: np.ndarray) -> list[Nodes]:
    """Continuous observations that depend on as many ``moved`` slots as they have values, so can be fitted exactly."""
    by_variable: dict[Variable, dict[Nodes, list[np.ndarray]]] = {}
    for factor in joint.factors:
        if factor.observed and isinstance(nodes := factor.origin, Nodes) and not nodes.distribution.discrete:
            by_variable.setdefault(nodes.variable, {}).setdefault(nodes, []).append(factor.slots)
    found: list[Nodes] = []
    for groups in list(by_variable.values())[:_MOST_RESPONSES]:
        size, terms = sum(nodes.slots.size for nodes in groups), [part for parts in groups.values() for part in parts]
        if size <= len(moved) and size <= joint.dependencies.ancestors(*terms)[moved].sum():
            found += groups
    return found


def spreads(joint: Joint, block: Sequence[ParameterBlock], effects: Sequence[Effects], summed: Summed) -> np.ndarray:
    """Marks what sets the spread of latent nodes still in a funnel, or of saturated data: the density has no top."""
    rescaled = _flat([*[group.replaced for group in effects], *[free.slots for free in summed.free]])
    unrescaled = {free.nodes for free in joint.free if free.limits is None and not np.isin(free.slots, rescaled).all()}
    saturated = _saturated(joint, _flat(free.slots for free in block))
    graph = Dependencies(joint.graph.space.steps, joint.graph.space.slots.size)

    def behind(groups: Iterable[Nodes]) -> np.ndarray:
        spreads = [(nodes, tensor) for nodes in groups for tensor in nodes.parameters[nodes.distribution.located :]]
        return graph.ancestors(
            *[slots for nodes, one in spreads for slots in Definition(nodes.slots[0], one.expr).read()]
        )

    # A Weibull's rate sets a spread too, but its regression coefficients are safe to move.
    marks, positive = behind(unrescaled.union(n for n in saturated if n.distribution.located)), joint.transformed
    marks[positive] |= behind(saturated)[positive]
    return marks


def _most_directions(dimension: int) -> int:
    return min(_MAX_RANK, dimension, BUDGET // max(dimension, 1) // 10)


@dataclass(eq=False)
class Hamiltonian(Update):
    """NUTS explores while the metric is learnt. Then, where it is safe, paths of a set length do as well for less."""

    landscape: Packed[Landscape]
    effects: list[Effects]
    summed: Summed
    held: np.ndarray  # marks the coordinates that must not be optimised
    in_funnel: bool  # whose neck its steps are too long to enter, often with no divergence to show it
    alone: bool = False
    _records: dict[int, np.ndarray] = field(default_factory=dict)

    def parts(self) -> list[Update]:
        return [self, *self.summed.redraws]

    def tuning(self, state: State) -> Tuning:
        return self.plan.record.tuning.of(state)

    def surface(self, state: State) -> Surface:
        return Surface(self.plan, self.landscape, self.effects, state)

    def forget(self, state: State) -> None:
        tuning = self.tuning(state)
        tuning.is_current, tuning.is_alone = False, self.alone

    def step_work(self, state: State) -> float:
        """That of one step of a path."""
        plan = self.plan.record
        return plan.gradient.work + 30 + plan.size * (3 + 0.25 * self.tuning(state).rank)

    def steps(self, state: State) -> float:
        """Of an average path, since the last window began."""
        tuning = self.tuning(state)
        return tuning.leapfrogs / max(tuning.iterations, 1)

    def work(self, state: State) -> float:
        path = self.step_work(state) * (self.steps(state) + (not self.alone))  # others' moves outdate the gradient
        return (path + sum(update.work(state) for update in self.summed.redraws)) / max(self.tuning(state).period, 1)

    def trouble(self, state: State) -> str:
        """Why these paths alone may miss a part of the posterior, if the last window gave a reason."""
        tuning = self.tuning(state)
        if self.in_funnel:
            return "some effects stay in a funnel"
        if tuning.divergences > _MOST_DIVERGENT * tuning.iterations:
            return f"{tuning.divergences} of {tuning.iterations} paths diverged"
        return ""

    def share_with(self, state: State, work_beside: float) -> None:
        """Sit out enough sweeps that the other updates get a fair share of the work."""
        self.tuning(state).period = min(math.ceil(self.work(state) / (_SHARE * work_beside + 1)), _LONGEST_PERIOD)

    def begin_window(self, state: State, phase: Phase, length: int) -> None:
        plan, surface = self.plan.record, self.surface(state)
        tuning = surface.tuning
        if not tuning.step:
            self._approach(surface)
        width = 2 * plan.size + plan.watched_count + 1
        every = math.ceil(length / max(10, min(_MOST_RECORDED, BUDGET // width)))
        self._records[id(state)] = records = np.zeros((length // every, width))
        tuning.records, tuning.every, tuning.capacity, tuning.recorded = records.ctypes.data, every, len(records), 0
        tuning.iterations = tuning.leapfrogs = tuning.divergences = tuning.dead_ends = 0
        tuning.finest = _FINEST if phase is Phase.REHEARSAL else 1
        tuning.depth = 5 if phase is Phase.APPROACH else 7
        # Rounding to counts costs some acceptance at any step size, and is no sign of a sharp corner.
        tuning.acceptance = _ACCEPTANCE if tuning.duration and not plan.counts else _NUTS_ACCEPTANCE
        tuning.averaged, tuning.shortfall = 0, 0
        tuning.mean_log_step = tuning.anchor = math.log(tuning.step)
        self.forget(state)

    def begin_with(self, state: State, scale: np.ndarray) -> None:
        """For a chain that is in the bulk already."""
        surface = self.surface(state)
        surface.tuning.step, surface.metric = _FIRST_STEP, diagonal(scale)
        self.forget(state)

    def _approach(self, surface: Surface) -> None:
        surface.tuning.step, surface.warps = _FIRST_STEP, NO_WARPS
        if self.plan.record.dimension:
            surface.fit_locally()
            for _ in range(3):
                if not surface.climb(self.held):
                    break
                surface.fit_locally()

    def end_window(self, state: State, phase: Phase) -> None:
        plan, surface = self.plan.record, self.surface(state)
        tuning = surface.tuning
        tuning.records = 0
        tuning.step = math.exp(tuning.mean_log_step)
        if tuning.dead_ends > _MOST_DIVERGENT * tuning.iterations:  # walls, which no step is fine enough for
            tuning.finest = 1
        records = self._records.pop(id(state))[: tuning.recorded]
        if len(records) < 5 or not plan.dimension:
            return
        gain = records[-1, -1] - records[0, -1]  # in log density
        if phase in (Phase.PATH_LENGTH, Phase.REHEARSAL):
            self._tune_duration(tuning, records[:, : plan.dimension])
        elif self.alone and phase is not Phase.LAST_METRIC and gain > 15 + 6 * math.sqrt(plan.dimension):
            self._approach(surface)  # the chain is still on its way, and its draws say nothing of the posterior
        else:
            self._tune_metric(surface, records[len(records) // 3 :] if phase is Phase.APPROACH else records, phase)
        self.forget(state)

    def _tune_metric(self, surface: Surface, records: np.ndarray, phase: Phase) -> None:
        plan, tuning = self.plan.record, surface.tuning
        draws, gradients = records[:, : plan.dimension], records[:, plan.size :][:, : plan.dimension]
        unwarp_gradients(surface.warps, draws, gradients)
        surface.warps = NO_WARPS
        if self.effects:
            draws = surface.reparameterise(
                draws, gradients, records[:, 2 * plan.size : -1], search=phase is not Phase.APPROACH
            )
            gradients = surface.gradients(draws)
        usable = np.isfinite(draws).all(axis=1) & np.isfinite(gradients).all(axis=1)
        if usable.sum() < 3:
            return
        draws, gradients = draws[usable], gradients[usable]
        if phase is not Phase.APPROACH:
            logs = self.landscape.record.is_unitless[: plan.plain].nonzero()[0]
            surface.warps = with_powers(fit_warps(draws, gradients, plan.counts), draws[:, : plan.plain], logs)
            apply_warps(surface.warps, draws, gradients)
        most = _most_directions(plan.dimension) * (phase is not Phase.APPROACH or len(draws) > 2 * plan.dimension)
        surface.metric = metric = estimate_metric(draws, gradients, surface.metric, most, plan.gradient.work)
        if phase is Phase.APPROACH:
            tuning.step = max(tuning.step, 0.3 * plan.dimension**-0.25)
        elif phase is Phase.LAST_METRIC or tuning.leapfrogs < _EASY_LEAPFROGS * tuning.iterations:
            widest = math.sqrt((draws.var(axis=0) / metric.marginal_variances()).max()) if self.alone else 1
            tuning.duration = _TURN * min(max(widest, 1), 2)

    def _tune_duration(self, tuning: Tuning, draws: np.ndarray) -> None:
        """Lengthen the paths if some coordinate still remembers its last value, and shorten them if none does."""
        if not tuning.duration or tuning.every > 1 or not self.alone:  # other updates would get the blame
            return
        jumps = np.diff(draws, axis=0)
        jumps = jumps[jumps[:, 0] != 0]
        if len(jumps) > 10:
            chance = math.sqrt(2 * math.log(1 + draws.shape[1]) / len(draws))
            worst = (1 - (jumps**2).mean(axis=0) / (2 * draws.var(axis=0) + 1e-300)).max() - 0.7 * chance
            tuning.duration *= np.clip(math.acos(_CORRELATION) / math.acos(np.clip(worst, -1, 0.99)), 0.8, 1.3)
