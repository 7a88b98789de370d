"""Points to climb from, given the best place so far."""

import itertools
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from pyjags_lite.graph.variables import Role
from pyjags_lite.samplers.gradient.ascent import Summit
from pyjags_lite.samplers.modes.components import Component
from pyjags_lite.samplers.modes.terrain import LADDER, Terrain

_PLATEAU = 1.3  # a log or a logit with an sd this large has little hold on the data
_MOST_SCANNED, _COARSE, _MOST_PEAKS = 12, 12, 4  # coordinates of the model; points of a first look; peaks climbed
_MOST_LABELS, _SAMPLED, _FARTHEST_KEY = 8, 16, 1000


def _peaks(heights: np.ndarray) -> np.ndarray:
    """The places of the local maxima, the highest first."""
    around = np.pad(heights, 1, constant_values=-np.inf)
    peaks = np.flatnonzero((heights > around[:-2]) & (heights > around[2:]))
    return peaks[np.argsort(-heights[peaks])]


def _between(low: float, high: float) -> Callable[[np.ndarray], np.ndarray]:
    return lambda shares: low + shares * (high - low)


class Candidates:
    def __init__(self, terrain: Terrain, generator: np.random.Generator) -> None:
        self._terrain, self._space, self._generator = terrain, terrain.space, generator
        self.scanning = 0  # evaluations so far, which have an allowance of their own

    def mirrored(self, best: Component) -> np.ndarray:
        """With two labels exchanged in every variable that has as many, or with signs changed."""
        position, found = best.summit.position, []
        arrays: dict[str, np.ndarray] = {}  # the position of each element's coordinate, or -1
        for free, positions in self._space.positions.items():
            variable = free.nodes.variable
            table = arrays.setdefault(variable.name, np.full(variable.shape, -1))
            table[np.unravel_index(free.elements - variable.first, variable.shape, order="F")] = positions
        for count in sorted(
            {length for table in arrays.values() for length in table.shape if 1 < length <= _MOST_LABELS}
        ):
            for pair in itertools.combinations(range(count), 2):
                found.append(swapped := position.copy())
                for table in (table for table in arrays.values() if count in table.shape):
                    first, second = (table.take(label, table.shape.index(count)) for label in pair)
                    both = (first >= 0) & (second >= 0)
                    swapped[first[both]], swapped[second[both]] = position[second[both]], position[first[both]]
                    if not both.all():  # the last weight of a simplex has no coordinate: its log odds turn about
                        swapped[first[~both & (first >= 0)]] *= -1
        wholes = [table[table >= 0] for table in arrays.values()]
        for chosen in [*self._space.leading[:, None], *[whole for whole in wholes if len(whole) > 1]]:
            found.append(flipped := position.copy())
            flipped[chosen] *= -1
        return np.where(self._space.free, np.reshape(found, (-1, len(position))), position)

    def past_plateaus(self, best: Component) -> Iterator[tuple[np.ndarray, int]]:
        """A coordinate that hardly matters here, moved to where it starts to: there may be a hill at the edge."""
        space, summit = self._space, best.summit
        spreads = np.linalg.norm(best.axes * best.widths.max(axis=0), axis=1)
        is_log = space.plan.joint.on_log_scale[space.plain[space.leading]]
        for coordinate in space.leading[is_log & (spreads > _PLATEAU)]:
            others = space.free & (np.arange(len(space.free)) != coordinate)
            for sign in 1, -1:
                rungs = np.tile(summit.position, (len(LADDER), 1))
                rungs[:, coordinate] += sign * LADDER
                heights, gradients = self._terrain.heights(rungs)
                pulls = abs(gradients * summit.scale)[:, others].max(axis=1, initial=0) > 1
                if (edge := pulls.argmax()) and np.isfinite(heights[edge]):
                    yield from [(rung, coordinate) for rung in rungs[edge : edge + 3 : 2]]

    def at_zero(self, best: Component) -> Iterator[np.ndarray]:
        """Where vague priors are centred, with spreads that take up the misfit."""
        position = best.summit.position.copy()
        position[self._space.leading] = 0
        yield self._terrain.off_cliffs(position)

    def scanned(self, best: Component, allowance: int) -> Iterator[np.ndarray]:
        """The peaks along each coordinate of a small model that has several, as a position or a period does."""
        space, summit, self.scanning = self._space, best.summit, 0
        if len(summit.position) > _MOST_SCANNED:
            return
        grids = [(coordinate, grid) for coordinate in space.leading for grid in self._grids(coordinate, summit)]
        coarse = np.linspace(0, 1, 2 * _COARSE + 1)[1::2]
        rough = [
            (coordinate, grid) for coordinate, grid in grids if self._hides_peaks(summit, coordinate, grid(coarse))
        ]
        for coordinate, grid in rough:
            count = max(allowance // len(rough), _COARSE)
            points, heights, slopes = self._along(summit, coordinate, grid((np.arange(count) + 0.5) / count))
            # A point is credited with what a Newton step in the coefficients would gain, as in a periodogram.
            is_linear = space.free & ~space.landscape.record.is_unitless & (np.arange(len(space.free)) != coordinate)
            heights += 0.5 * np.nan_to_num(np.square(slopes * summit.scale)[:, is_linear].sum(axis=1))
            yield from points[_peaks(heights)[:_MOST_PEAKS]]

    def _hides_peaks(self, summit: Summit, coordinate: int, values: np.ndarray) -> bool:
        """Whether a first look finds several, or flat ground well below the top."""
        heights = self._along(summit, coordinate, values)[1]
        high, middle = np.sort(heights)[[-2, len(heights) // 2]]
        return len(_peaks(heights)) > 1 or high - 3 < middle < summit.height - 5

    def _along(self, summit: Summit, coordinate: int, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        points = np.tile(summit.position, (len(values), 1))
        points[:, coordinate] = values
        self.scanning += len(points)
        return points, *self._terrain.heights(points)

    def _grids(self, coordinate: int, summit: Summit) -> Iterator[Callable[[np.ndarray], np.ndarray]]:
        """From shares to the coordinate: over its bounds, and over each array of data that spans its value."""
        value, is_unitless = summit.position[coordinate], self._space.landscape.record.is_unitless[coordinate]
        if is_unitless:
            yield lambda shares: np.log(shares**2 / (1 - shares**2))  # closer together at small values
        for low, high in sorted(self._ranges):
            if not is_unitless and low < value < high:
                yield _between(low, high)
            elif is_unitless and 0 < high and np.log(high) - 5 < value < np.log(high):
                yield _between(np.log(high) - 5, np.log(high))

    @cached_property
    def _ranges(self) -> set[tuple[float, float]]:
        """Of the covariates."""
        graph = self._space.plan.joint.graph
        arrays = [one for one in graph.variables if one.in_data and one.size > 2 and one.roles[0] == Role.CONSTANT]
        values = [graph.space.slots.image[one.slots] for one in arrays]
        return {(float(np.nanmin(one)), float(np.nanmax(one))) for one in values}

    def scattered(self, best: Component, count: int) -> np.ndarray:
        """Some or all of the leading coordinates near 0, at any order of magnitude, or at the data's own values."""
        space, generator, moved = self._space, self._generator, np.tile(best.summit.position, (count, 1))
        here, shape = moved[:, space.leading], (count, len(space.leading))
        values = generator.choice(self._data, shape)
        logs = np.log(abs(values)) * generator.choice([-2, -1, 1, 1], shape)
        normal, kind = generator.standard_normal(shape), generator.integers(4, size=shape)
        drawn = np.where(
            space.landscape.record.is_unitless[space.leading],
            np.choose(kind, [normal, 4 * normal, logs + normal, logs]),
            np.choose(kind, [normal, normal / values, 2 * normal * here, values]),
        )
        shares = np.resize([1, 0.3, 0.6], (count, 1))
        moved[:, space.leading] = np.where(generator.random(shape) < shares, drawn, here)
        lower, upper = np.clip(space.limits, moved[0, space.keys] - _FARTHEST_KEY, moved[0, space.keys] + _FARTHEST_KEY)
        moved[:, space.keys] = generator.integers(lower, upper, (count, len(space.keys)), endpoint=True)
        return moved

    @cached_property
    def _data(self) -> np.ndarray:
        """As many values of each array, and twice as many of a response."""
        graph, found = self._space.plan.joint.graph, [np.ones(1)]
        for variable in graph.variables:
            if variable.in_data and variable.size:
                picked = self._generator.integers(
                    variable.size, size=_SAMPLED * (1 + (Role.OBSERVED in variable.roles[:99]))
                )
                found.append(graph.space.slots.image[variable.first + picked[: variable.size * 2]])
        values = np.concatenate(found)
        return values[np.isfinite(values) & (values != 0)]
