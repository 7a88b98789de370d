"""The joint density term by term, at any values of the coordinates: the ``Anatomy`` protocol."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

import numpy as np

from pyjags_lite.engine.parameters import elements_of
from pyjags_lite.errors import JagsError
from pyjags_lite.fitted.replay import Replay, blocks, joined, positions
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.graph.density.transforms import all_bounds
from pyjags_lite.graph.nodes import Nodes
from pyjags_lite.graph.variables import Role, Variable
from pyjags_lite.native.definitions import Definition
from pyjags_lite.posterior.fit import FixedPriors


class Terms:
    """``given`` builds the joint again, with more data."""

    def __init__(
        self,
        joint: Joint,
        draws: np.ndarray,
        iterations: np.ndarray,
        given: Callable[[Mapping[str, np.ndarray]], Joint],
    ) -> None:
        self._joint, self.draws, self._given, self._elements = joint, draws, given, elements_of(joint)
        self.iterations = iterations
        self._variables = list(joint.graph.variables)
        self.variables = np.searchsorted([variable.first for variable in self._variables], self._elements, "right") - 1
        self.continuous = joined(np.full(len(free.slots), free.limits is None) for free in joint.free) > 0
        self._of_data = joined(np.full(f.rows, f.observed or f.censored) for f in joint.factors) > 0
        terms = [Definition(factor.slots, factor.expr) for factor in joint.factors]
        self._replay = Replay(joint, joint.coordinates, joined(term.slots for term in terms), terms)
        self.work = sum(step.rows for step in [*joint.stored, *terms]) + len(self._elements) + 1

    def name(self, column: int) -> str:
        return self._variable(column).element(int(self._elements[column]))

    def variable(self, column: int) -> str:
        return self._variable(column).name

    def values(self, points: np.ndarray) -> np.ndarray:
        return self._values(points)

    def log_density(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums = [(terms.sum(axis=1), terms.sum(axis=1, where=self._of_data)) for _, terms in self._terms(points)]
        return tuple(np.concatenate(sums, axis=1))

    def split(self, points: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own, rest = np.empty((2, len(points)))
        for part, terms in self._terms(points):
            places = np.arange(len(terms)), self._own_terms[columns[part]]
            own[part], terms[places] = terms[places], 0
            rest[part] = terms.sum(axis=1)
        return own, rest

    @cached_property
    def priors(self) -> FixedPriors:
        fixed, bounds = [], [np.zeros((2, 0))]
        for free in self._joint.free:
            nodes, ends = free.nodes, np.repeat([[-np.inf], [np.inf]], len(free.slots), axis=1)
            known = free.limits is None and nodes.censored_by is None and all(part.known for part in nodes.parameters)
            known &= all(end.known for end in [*nodes.truncation.ends, *nodes.censoring.ends])
            for side, end in enumerate(all_bounds(nodes) if known and not nodes.distribution.multivariate else ()):
                if end is not None:
                    ends[side] = end.column(nodes.count)
            fixed.append(np.full(len(free.slots), known))
            bounds.append(ends)
        lower, upper = np.hstack(bounds)
        return FixedPriors(joined(fixed) > 0, lower, upper, self._joint.coordinates != self._elements)

    def describe_prior(self, column: int) -> tuple[str, str]:
        element = self._elements[column]
        nodes = next(free.nodes for free in self._joint.free if element in free.elements)
        row = int((nodes.slots == element).any(axis=0).argmax())
        return nodes.describe_law(row, self._joint.graph.space.slots.image), nodes.distribution.about

    def allows(self, point: np.ndarray, column: int, value: float) -> bool:
        variable, element = self._variable(column), self._elements[column]
        data = self._joint.graph.space.slots.image[variable.slots]
        data[variable.roles == Role.DETERMINISTIC] = np.nan
        data[element - variable.first] = value
        try:
            joint = self._given({variable.name: data.reshape(variable.shape, order="F")})
        except JagsError:
            return False
        moved = joint.graph.variables
        shifts = np.array([moved[v.name].first - v.first for v in self._variables])
        elements, own = self._elements + shifts[self.variables], element - variable.first + moved[variable.name].first
        terms = Terms(joint, self.draws, self.iterations, self._given)
        _, found = next(terms._terms(point[None, positions(elements, terms._elements)]))
        return bool(np.isfinite(found[0, joined(factor.subjects for factor in joint.factors) != own]).all())

    def _variable(self, column: int) -> Variable:
        return self._variables[self.variables[column]]

    def _terms(self, points: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        return ((part, self._replay(points[part])) for part in blocks(len(points), len(self._of_data)))

    @cached_property
    def _values(self) -> Replay:
        return Replay(self._joint, self._joint.coordinates, self._elements)

    @cached_property
    def _own_terms(self) -> np.ndarray:
        """For each coordinate, the place of its node's term."""
        places, first = np.zeros(self._joint.graph.space.slots.size, np.int32), 0
        for factor in self._joint.factors:
            if isinstance(factor.origin, Nodes):
                places[factor.subjects] = first + np.arange(factor.rows)
            first += factor.rows
        for free in self._joint.free:
            places[free.nodes.slots] = places[free.nodes.slots[0]]
        return places[self._elements]
