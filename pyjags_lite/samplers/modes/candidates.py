"""Points to climb from, given the best place so far."""

import itertools
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from pyjags_lite.graph.variables import Role
from pyjags_lite.samplers.modes.components import Component
from pyjags_lite.samplers.modes.terrain import LADDER, Terrain

_PLATEAU = 1.3  # a log or a logit with an sd this large has little hold on the data
_MOST_LABELS, _SAMPLED, _FARTHEST_KEY = 8, 16, 1000


class Candidates:
    def __init__(self, terrain: Terrain, generator: np.random.Generator) -> None:
        self._terrain, self._space, self._generator = terrain, terrain.space, generator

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
