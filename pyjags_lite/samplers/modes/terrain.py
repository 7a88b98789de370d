"""Walks a search space from Python, in one state."""

import numpy as np

from pyjags_lite.native.memory import State
from pyjags_lite.native.program import entry_point
from pyjags_lite.samplers.gradient.ascent import Climber, Summit
from pyjags_lite.samplers.gradient.landscape import heights
from pyjags_lite.samplers.modes.space import SearchSpace
from pyjags_lite.samplers.update import run_sweep

_PROBES = 8  # in which all but the leading coordinates have their scales measured
_CLIFF = 1e6  # the slope along a log
_RESCALINGS = 6  # at most, on the way to one top
_LEFT_BEHIND = 5.0  # in log mass, well past the noise of measured scales
LADDER = np.r_[1.5 * np.arange(1, 17), 24 * 1.15 ** np.arange(1, 11)]  # steps along a log


class Terrain:
    def __init__(self, space: SearchSpace, state: State) -> None:
        state.grow()
        self.space, self.state, self._landscape = space, state, space.landscape.record
        self._climber, self._evaluations = Climber(space.landscape, state), 0
        self._all = (1 + len(space.leading) + np.arange(self._landscape.dimension) % _PROBES) * space.free
        self._all[space.leading] = 1 + np.arange(len(space.leading))
        self._leading = self._all * (self._all <= len(space.leading))
        self.tolerance = 0.003 + self._landscape.dimension / 2000
        joint = space.plan.joint
        self._nodes = np.concatenate([joint.coordinates, joint.is_stored.nonzero()[0]])
        rescaling = [table.ravel() for group in space.effects for table in (group.h, group.b, group.coordinates)]
        self._kept = np.concatenate([self._nodes, *rescaling])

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
        """The nodes, and how the effects are rescaled: a position has a meaning only together with that."""
        return self.state.values[self._kept]

    @values.setter
    def values(self, values: np.ndarray) -> None:
        self.state.values[self._kept] = values
        self._landscape.prelude.run(self.state)

    def follow(self, other: State, with_rescaling: bool) -> None:
        other.grow()
        slots = self._kept if with_rescaling else self._nodes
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
        space, paths, scale = self.space, self.space.plan.hamiltonian, np.ones(self._landscape.dimension)
        self.position = self.off_cliffs(self.position)
        allowed, loosely = most // 3 if space.effects else most, 0.1 + len(scale) / 40
        for _ in range(_RESCALINGS if space.effects else 1):
            if paths and paths.effects:
                paths.surface(self.state).fit_effects()
                scale[len(space.plain) :] = 1
            before = self.heights((position := self.position)[None])[0][0]
            near = self._climber.climb(position, scale, space.free, self._all, loosely, allowed)
            self.position, scale = near.position, near.scale.copy()
            if not near.height - before > 1 + len(position) / 50:
                break
        top = self._climber.climb(near.position, scale, space.free, self._all, self.tolerance, allowed)
        # Where loadings multiply latent nodes, the density goes on rising as those shrink, and the mass is left behind.
        if len(space.rest) and self.rough_mass(top) < self.rough_mass(near) - _LEFT_BEHIND:
            top = near._replace(arrived=False, is_level=False)
        self.position = top.position
        return top

    def rough_mass(self, summit: Summit) -> float:
        """Its log, as if the coordinates were independent."""
        return summit.height + np.log(summit.scale[self.space.free]).sum()

    def off_cliffs(self, position: np.ndarray) -> np.ndarray:
        """Step along each log whose slope is huge, as when a shape of 1000 overflows: curvatures there are no guide."""
        waiting = self.space.logs
        while len(waiting):
            steepness = np.nan_to_num(abs(self.heights(position[None])[1][0, waiting]), nan=np.inf)
            if steepness.max() < _CLIFF:
                break
            rungs = np.tile(position, (2, 1 + len(LADDER), 1))
            rungs[:, 1:, waiting[steepness.argmax()]] += np.outer([-1, 1], LADDER)
            found = self.heights(rungs.reshape(-1, len(position)))[0].reshape(2, -1)
            # Only as far as it clearly rises: further on lie plateaus, and the rounding errors of the model's formulas.
            enough = np.where(found < -_CLIFF, -1e-3 * found, 10)[:, :-1]
            rises = np.isneginf(found[:, :-1]) | (np.diff(found) > enough)
            ends = np.pad(rises, [(0, 0), (0, 1)]).argmin(axis=1)
            if np.isfinite((reached := found[[0, 1], ends]).max()):
                position = rungs[reached.argmax(), ends[reached.argmax()]]
            waiting = np.delete(waiting, steepness.argmax())
        return position
