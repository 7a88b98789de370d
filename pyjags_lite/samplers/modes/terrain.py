"""All of a plan's unknowns that are not summed out, as one landscape that can be walked from Python."""

from collections import Counter
from dataclasses import replace
from functools import cached_property

import numpy as np

from pyjags_lite.graph.density.densities import ParameterBlock
from pyjags_lite.native.memory import HEADER_SIZE, State
from pyjags_lite.native.program import entry_point
from pyjags_lite.native.records import Packed
from pyjags_lite.samplers.gradient.ascent import Climber, Summit
from pyjags_lite.samplers.gradient.hamiltonian import propose, rough_slots, spreads
from pyjags_lite.samplers.gradient.landscape import Landscape, build_landscape, heights
from pyjags_lite.samplers.plan import Plan, without
from pyjags_lite.samplers.update import Sweep, run_sweep

_MOST_KEYS = 4  # no gradient leads through them, so their combinations have to be tried
_MOST_LEADING = 24  # each costs a few evaluations for every place
_PROBES = 8
_CLIFF = 1e6  # the slope along a log
LADDER = np.r_[1.5 * np.arange(1, 17), 24 * 1.15 ** np.arange(1, 11)]  # steps along a log


class SearchSpace:
    """What each coordinate is. *Keys* are discrete. *Leading* ones, of the smallest variables, are varied singly."""

    def __init__(self, plan: Plan, others: list[ParameterBlock]) -> None:
        self.plan, joint, hamiltonian = plan, plan.joint, plan.hamiltonian
        effects = hamiltonian.effects if hamiltonian else []
        own = hamiltonian.plan.record.coordinates[: hamiltonian.plan.record.plain] if hamiltonian else np.zeros(0, int)
        self.plain = np.concatenate([*[free.slots for free in others], own])
        self.landscape: Packed[Landscape] = (
            hamiltonian.landscape
            if hamiltonian and not others
            else Packed(build_landscape(joint, self.plain, plan.summed, effects))
        )
        slots, position = self.landscape.record.coordinates, {slot: i for i, slot in enumerate(self.plain.tolist())}
        self.blocks = without(joint.free, ~np.isin(np.arange(joint.graph.space.slots.size), self.plain))
        discrete = [free for free in others if free.limits is not None]
        self.keys = np.array([position[slot] for free in discrete for slot in free.slots.tolist()], int)
        self.limits = np.hstack([np.zeros((2, 0)), *[free.limits for free in discrete if free.limits is not None]])
        if hamiltonian and not others:
            self.free, self.is_rough = ~hamiltonian.held, False
        else:
            continuous = [free for free in without(joint.free, plan.marks(plan.summed.free)) if free.limits is None]
            self.free = ~spreads(joint, continuous, effects, plan.summed)[slots]
            self.free[self.keys] = False
            self.is_rough = bool(rough_slots(joint)[self.plain][self.free[: len(self.plain)]].any())
        sizes: Counter[str] = Counter()
        for free in self.blocks:
            sizes[free.nodes.variable.name] += len(free.slots)
        totals = zip(names := sorted(sizes, key=sizes.__getitem__), np.cumsum(sorted(sizes.values())), strict=True)
        few = {name for name, total in totals if total <= _MOST_LEADING} if names else set()
        self.blocks = [free for free in self.blocks if free.nodes.variable.name in few]
        self.positions = {free: np.array([position[slot] for slot in free.slots.tolist()]) for free in self.blocks}
        leading = np.sort(np.concatenate([self.keys[:0], *self.positions.values()]))
        self.leading, self.logs = leading[self.free[leading]], leading[self.landscape.record.is_unitless[leading]]
        self.rest = np.setdiff1d(self.free[: len(self.plain)].nonzero()[0], self.leading)
        self.is_logarithmic = np.zeros(len(slots), bool)
        self.is_logarithmic[: len(self.plain)] = joint.on_log_scale[self.plain]

    @classmethod
    def of(cls, plan: Plan) -> SearchSpace | None:
        """None if too many nodes have no gradient, or nothing is continuous."""
        hamiltonian, joint = plan.hamiltonian, plan.joint
        others = without(joint.free, plan.marks([*plan.summed.free, *(hamiltonian.moves if hamiltonian else ())]))
        rough = rough_slots(joint) if others else np.zeros(0, bool)
        keys = sum(len(free.slots) if free.limits is not None else rough[free.slots].sum() for free in others)
        if keys > _MOST_KEYS or plan.counts or not (plan.block or any(free.limits is None for free in others)):
            return None
        return cls(plan, others)

    @classmethod
    def given_the_rest(cls, plan: Plan) -> SearchSpace | None:
        """The smooth nodes alone, rescaled as if paths moved them all."""
        joint = plan.joint
        continuous = without([free for free in joint.free if free.limits is None], plan.marks(plan.summed.free))
        if not (block := without(continuous, rough_slots(joint))):
            return None
        if without(block, plan.marks(plan.block)):
            plan = replace(plan, hamiltonian=propose(joint, block, (), plan.summed))
        return cls(plan, [])

    @cached_property
    def redraws(self) -> Sweep:
        return Sweep(self.plan.summed.redraws)


class Terrain:
    """A search space, in one chain's state."""

    def __init__(self, space: SearchSpace, state: State) -> None:
        state.grow()
        self.space, self.state, self._landscape = space, state, space.landscape.record
        self._climber, self._evaluations = Climber(space.landscape, state), 0
        self._all = (1 + len(space.leading) + np.arange(self._landscape.dimension) % _PROBES) * space.free
        self._all[space.leading] = 1 + np.arange(len(space.leading))
        self._leading = self._all * (self._all <= len(space.leading))
        self.tolerance = 0.003 + self._landscape.dimension / 2000

    @property
    def evaluations(self) -> int:
        return self._evaluations + self._climber.evaluations

    @property
    def position(self) -> np.ndarray:
        self._landscape.prelude.run(self.state)
        self._landscape.describe.run(self.state)
        return self.state.values[self._landscape.coordinates]

    @position.setter
    def position(self, position: np.ndarray) -> None:
        self.state.values[self._landscape.coordinates] = position
        self._landscape.forward.run(self.state)

    @property
    def values(self) -> np.ndarray:
        """The whole state but its generator. Rescaled coordinates have a meaning only together with it."""
        return self.state.values[HEADER_SIZE:].copy()

    @values.setter
    def values(self, values: np.ndarray) -> None:
        self.state.grow()
        self.state.values[HEADER_SIZE : HEADER_SIZE + len(values)] = values

    def follow(self, other: State) -> None:
        """Take another chain's nodes, and keep the way in which the effects are rescaled."""
        joint = self.space.plan.joint
        for slots in joint.coordinates, joint.is_stored.nonzero()[0]:
            self.state.values[slots] = other.values[slots]

    def redraw(self) -> None:
        """Bring the summed-out nodes into line with the position."""
        entry_point(run_sweep, 1)(self.state.address, self.space.redraws.address)

    def heights(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """And the gradients. A height is -Inf where it is not finite."""
        count, dimension = positions.shape
        rows = np.zeros((count, 2 * dimension + 1))
        rows[:, :dimension] = positions
        entry_point(heights, 3)(self.state.address, self.space.landscape.address, rows.ctypes.data, count)
        self._evaluations += count
        return np.where(np.isfinite(rows[:, -1]), rows[:, -1], -np.inf), rows[:, dimension:-1]

    def climb(self, position: np.ndarray, scale: np.ndarray, most: int, holding: int | None = None) -> Summit:
        """Only the scales of the leading coordinates are measured."""
        free = self.space.free.copy()
        free[[] if holding is None else holding] = False
        return self._climber.climb(position, scale, free, self._leading * free, self.tolerance, most)

    def settle(self, most: int) -> Summit:
        """Climb from the state's values, rescaling the effects to suit the way, and leave the state at the top."""
        self._leave_cliffs()
        hamiltonian, scale = self.space.plan.hamiltonian, np.ones(self._landscape.dimension)
        rounds = 6 if hamiltonian and hamiltonian.effects else 1
        for _ in range(rounds):
            if hamiltonian and hamiltonian.effects:
                hamiltonian.surface(self.state).fit_effects()
                scale[len(self.space.plain) :] = 1
            before = self.heights((position := self.position)[None])[0][0]
            summit = self._climber.climb(
                position, scale, self.space.free, self._all, self.tolerance, most // min(rounds, 3)
            )
            self.position, scale = summit.position, summit.scale
            if not summit.height - before > 1 + len(position) / 50:
                break
        return summit

    def _leave_cliffs(self) -> None:
        """Step along each log whose slope is huge, as when a shape of 1000 overflows: curvatures there are no guide."""
        position, waiting = self.position, self.space.logs
        while len(waiting):
            steepness = np.nan_to_num(abs(self.heights(position[None])[1][0, waiting]), nan=np.inf)
            if steepness.max() < _CLIFF:
                break
            rungs = np.tile(position, (1 + 2 * len(LADDER), 1))
            rungs[1:, waiting[steepness.argmax()]] += np.outer(LADDER, [-1, 1]).ravel()
            found = self.heights(rungs)[0]
            position = rungs[
                (found >= found.max() - 10 - 1e-3 * abs(found.max()) * (found.max() < -_CLIFF)).argmax()
            ]  # the nearest, since further on lies a plateau
            waiting = np.delete(waiting, steepness.argmax())
        self.position = position
