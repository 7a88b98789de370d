"""One chain's view of a Hamiltonian update, for tuning it from Python: its metric, slopes and curvatures."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from pyjags_lite.native.evaluate import Evaluation
from pyjags_lite.native.memory import State
from pyjags_lite.native.program import entry_point
from pyjags_lite.native.records import Packed
from pyjags_lite.samplers.gradient import target
from pyjags_lite.samplers.gradient.ascent import Climber, Summit
from pyjags_lite.samplers.gradient.landscape import Landscape
from pyjags_lite.samplers.gradient.metric import Metric, diagonal
from pyjags_lite.samplers.gradient.noncentring import Effects
from pyjags_lite.samplers.gradient.retuning import log_precisions, measured_h, retune
from pyjags_lite.samplers.gradient.warping import FIELDS, Warp

BUDGET = 4_000_000  # numbers that tuning may hold at a time
_VANISHING = 20.0  # the range of a log precision; under a uniform prior on an sd near zero it is about 12
_PROBES, _MOST_EVALUATIONS = 64, 1000


class Surface:
    def __init__(
        self, packed: Packed[target.Plan], landscape: Packed[Landscape], effects: list[Effects], state: State
    ) -> None:
        self._landscape = landscape
        self._packed, self._effects, self._state = packed, effects, state
        self._plan, self._values, self.tuning = packed.record, state.values, packed.record.tuning.of(state)

    def _metric_parts(self, rank: int) -> tuple[np.ndarray, ...]:
        plan = self._plan
        scale, stretches, root_stretches, directions = (table.of(self._state) for table in plan.metric)
        directions = directions[: rank * plan.size].reshape(rank, plan.size)
        return scale[: plan.dimension], stretches[:rank], root_stretches[:rank], directions[:, : plan.dimension]

    @property
    def metric(self) -> Metric:
        scale, stretches, _, directions = self._metric_parts(self.tuning.rank)
        return Metric(scale.copy(), stretches + 1, directions.copy())

    @metric.setter
    def metric(self, metric: Metric) -> None:
        self.tuning.rank = rank = len(metric.variances)
        new = (metric.scale, metric.variances - 1, metric.variances**-0.5 - 1, metric.directions)
        for part, values in zip(self._metric_parts(rank), new, strict=True):
            part[:] = values

    @property
    def warps(self) -> Warp:
        """While there are any, the metric and gradients are in the warped coordinates."""
        return Warp(*self._plan.warps.of(self._state).reshape(-1, FIELDS)[: self.tuning.warp_count].T.copy())

    @warps.setter
    def warps(self, warps: Warp) -> None:
        self.tuning.warp_count = count = len(warps.coordinate)
        self._plan.warps.of(self._state).reshape(-1, FIELDS)[:count] = np.transpose(warps)

    @property
    def position(self) -> np.ndarray:
        self._plan.prelude.run(self._state)
        self._plan.describe.run(self._state)
        return self._values[self._plan.coordinates]

    @position.setter
    def position(self, position: np.ndarray) -> None:
        self._values[self._plan.coordinates] = position
        self._plan.forward.run(self._state)
        self._plan.describe.run(self._state)

    @contextmanager
    def _unchanged(self) -> Iterator[None]:
        before = self._values.copy()
        yield
        self._values[:] = before

    def gradients(self, positions: np.ndarray) -> np.ndarray:
        rows = np.zeros((len(positions), 2, self._plan.size))
        rows[:, 0, : self._plan.dimension] = positions
        with self._unchanged():
            entry_point(target.gradients, 3)(self._state.address, self._packed.address, rows.ctypes.data, len(rows))
        return rows[:, 1, : self._plan.dimension]

    def _curvatures(self, position: np.ndarray, steps: np.ndarray, members: np.ndarray) -> np.ndarray:
        """Minus the Hessian within each column of ``members``, probing several columns at a time if there are many."""
        size, count = members.shape
        probes = min(count, _PROBES // size, max(2, BUDGET // self._plan.size // size))
        probe = 1 + np.arange(size)[:, None] * probes + np.arange(count) % probes
        shift = steps[members] * np.random.default_rng(0).choice([-1, 1], members.shape)
        positions = np.tile(position, (1 + size * probes, 1))
        positions[probe, members] += shift
        gradients = self.gradients(positions)
        with np.errstate(all="ignore"):
            change = gradients[0, members] - gradients[probe[:, None], members]
            return np.nan_to_num(change / shift[:, None], posinf=0, neginf=0)

    def _members(self, group: Effects) -> np.ndarray:
        """Where a group's coordinates are in a position."""
        first = group.coordinates[0, 0]
        return group.coordinates - first + (self._plan.coordinates == first).argmax()

    def reparameterise(
        self, positions: np.ndarray, slopes: np.ndarray, watched: np.ndarray, search: bool
    ) -> np.ndarray:
        """Retune each group of effects from some draws, and return those in the new coordinates."""
        steps, positions = 1e-4 * self.metric.scale, positions.copy()
        parts = np.split(watched, np.cumsum([group.watched.size for group in self._effects])[:-1], axis=1)
        centre = np.median(positions, axis=0) if search else positions[-1]  # which speaks best for the posterior

        def measure(group: Effects, position: np.ndarray) -> np.ndarray | None:
            position = position.copy()
            position[self._members(group)] += 0.3 if group.bend else 0  # off any kink at the centre
            self.position = position
            if group.bend:
                Evaluation([group.bend]).run(self._state)
            return measured_h(group, self._values, self._curvatures(position, steps, self._members(group)))

        # Where a spread may vanish, the data have a hold only on the widest draws.
        logs = [log_precisions(group, part) for group, part in zip(self._effects, parts, strict=True)]
        widest = [positions[one.argmin()].copy() if np.ptp(one) > _VANISHING else None for one in logs]
        with self._unchanged():
            found = [measure(g, centre if at is None else at) for g, at in zip(self._effects, widest, strict=True)]
        for group, part, h, at in zip(self._effects, parts, found, widest, strict=True):
            members = self._members(group)
            own = slopes[:, members] if at is not None or len(positions) == 1 else None
            positions[:, members.ravel()] = retune(group, self._values, part, h, own, search and at is None)
        return positions

    def fit_effects(self) -> None:
        """Tune the effects to the curvature where the chain is."""
        self.metric = diagonal(np.ones(self._plan.dimension))
        if self._effects:
            here = self.position[None]
            self.reparameterise(here, self.gradients(here), self._values[self._plan.watched][None], search=False)

    def fit_locally(self) -> None:
        """The same, and a diagonal metric."""
        self.fit_effects()
        position, counts = self.position, np.arange(self._plan.counts)
        scale = self._summit(position, np.ones(len(position), bool), 0).scale
        if len(counts):
            scale[counts] = 1 / np.sqrt(
                abs(self._curvatures(position, np.ones(len(position)), counts[None])[0, 0]) + 1e-6
            )
        self.metric = diagonal(scale)

    def climb(self, held: np.ndarray) -> bool:
        """Move towards the bulk if the chain is far from it, leaving the ``held`` coordinates as they are.

        It stops well short of the mode, which is not where the mass is.
        """
        position = self.position
        with self._unchanged():
            here = Climber(self._landscape, self._state).climb(position, self.metric.scale, ~held, 0 * position, 1, 0)
        summit = self._summit(position, held, _MOST_EVALUATIONS)
        if far := bool(summit.height - here.height > 30 + 3 * len(position)):
            self.position = summit.position
        return far

    def _summit(self, position: np.ndarray, held: np.ndarray, most: int) -> Summit:
        probes = 1 + np.arange(len(position)) % max(2, min(_PROBES, BUDGET // self._plan.size))
        probes[: self._plan.counts] = 0
        with self._unchanged():
            climber = Climber(self._landscape, self._state)
            return climber.climb(position, self.metric.scale, ~held, probes, 0.1 + len(position) / 40, most)
