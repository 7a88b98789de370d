"""The directed graph as users inspect it."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pyjags_lite.graph.building.relations import Placed
from pyjags_lite.graph.building.scope import Scope, by_shape
from pyjags_lite.graph.building.subscripts import Subscripts
from pyjags_lite.graph.building.unroll import Graph, unroll
from pyjags_lite.graph.compile import Compiled
from pyjags_lite.graph.inspection.drawing import Drawing
from pyjags_lite.graph.inspection.subsets import select
from pyjags_lite.graph.statements import Nested, flatten, references, right_side
from pyjags_lite.graph.variables import Role
from pyjags_lite.quiet import quietly
from pyjags_lite.syntax import tree


class Sizes(NamedTuple):
    """A multivariate node counts once. Deterministic nodes and constants are counted by element."""

    observed: int
    unobserved: int
    deterministic: int
    constant: int


class _Reading(NamedTuple):
    """What one reference reads: pass ``rows[k]`` reads ``table[:, source[k]]``, plus any of the ``offsets``."""

    rows: np.ndarray
    table: np.ndarray
    source: np.ndarray
    offsets: np.ndarray  # more than one if a subscript is random

    def slots(self) -> np.ndarray:
        return (np.unique(self.table)[:, None] + self.offsets).ravel()

    def passes_that_read(self, slots: np.ndarray) -> np.ndarray:
        reaching = np.logical_or.reduce(np.isin(self.table, slots[:, None] - self.offsets))
        return self.rows[reaching[self.source]]


class GraphView:
    """The model as it is written: a node's parents are the elements named on the right side of its relation."""

    def __init__(self, compiled: Compiled) -> None:
        self._compiled, self._variables = compiled, compiled.joint.graph.variables

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The dimensions of each variable. A scalar has ``(1,)``."""
        return {name: self._variables[name].shape for name in sorted(self._variables.names)}

    @property
    def sizes(self) -> Sizes:
        """How many nodes there are of each kind."""
        graph, roles = self._compiled.joint.graph, self._variables.roles()
        seen = [(roles[nodes.slots] == Role.OBSERVED).all(axis=0) for nodes in graph.nodes]
        observed = sum(int(marks.sum()) for marks in seen)
        return Sizes(
            observed + sum(len(constraint.slots) for constraint in graph.constraints),
            sum(map(len, seen)) - observed,
            int((roles == Role.DETERMINISTIC).sum()),
            int((roles == Role.CONSTANT).sum()),
        )

    def elements(self, name: str) -> list[str]:
        """The defined elements of a variable, or of a subset such as ``b[2:3]``."""
        variable, positions = select(self._variables, name, "find")
        return [variable.element(slot) for slot in (variable.first + positions).tolist()]

    @quietly()
    def parents(self, name: str) -> list[str]:
        """The elements that ``name`` depends on directly. A random subscript may choose any of its candidates."""
        slots, found = self._slots(name), []
        for item, nested in self._relations:
            if nested.name == name.partition("[")[0].strip():
                if len(rows := np.flatnonzero(np.isin(_left(item), slots).any(axis=0))):
                    scope = item.scope.passes(rows)
                    found += [r.slots() for used in _used(item, nested) for r in self._readings(used, scope)]
        return self._names(found)

    @quietly()
    def children(self, name: str) -> list[str]:
        """The elements that depend directly on ``name``."""
        slots, variable = self._slots(name), name.partition("[")[0].strip()
        return self._names(
            _left(item)[:, reading.passes_that_read(slots)].ravel()
            for item, nested in self._relations
            for used in _used(item, nested)
            if used.name == variable
            for reading in self._readings(used, item.scope)
        )

    @quietly()
    def to_dot(self) -> str:
        """A drawing for Graphviz, with a plate for each loop."""
        drawing, roles = Drawing(), self._graph.variables.roles()
        owners = np.full(len(roles), -1)
        for item, nested in self._relations:
            owners[_left(item)] = drawing.relation(nested, roles[_left(item)] == Role.OBSERVED)
        for item, nested in self._relations:
            child = int(owners[_left(item).flat[0]])
            for used in _used(item, nested):
                for reading in self._readings(used, item.scope):
                    slots = reading.slots()
                    for parent in np.unique(owners[slots[roles[slots] != Role.HOLE]]).tolist():
                        drawing.edge(parent if parent >= 0 else drawing.constant(used, nested.loops), child)
        return drawing.text()

    def __repr__(self) -> str:
        arrays = (
            name + (f"[{','.join(map(str, shape))}]" if shape != (1,) else "") for name, shape in self.shapes.items()
        )
        counts = ", ".join(f"{count:,} {kind}" for kind, count in self.sizes._asdict().items())
        return f"Nodes: {counts}\nVariables: {' '.join(arrays)}"

    @cached_property
    def _graph(self) -> Graph:
        # Evaluating a subscript can reserve slots, so it is done in a copy: looking must not change the chains.
        file = self._compiled.file
        return unroll(file.model, file.declarations, self._compiled.coding.arrays, merge=False)

    @cached_property
    def _relations(self) -> list[tuple[Placed, Nested]]:
        written = {nested.relation: nested for nested in flatten(self._compiled.file.model)}
        placed = sorted(self._graph.placed, key=lambda item: item.relation.span.start)
        return [(item, written[item.relation]) for item in placed]

    def _slots(self, name: str) -> np.ndarray:
        variable, positions = select(self._graph.variables, name, "find")
        return variable.first + positions

    def _readings(self, reference: tree.Reference, scope: Scope) -> Iterator[_Reading]:
        evaluator, variable = self._graph.evaluator, self._graph.variables[reference.name]
        for rows, _, subscripts in by_shape(scope, lambda part: Subscripts(evaluator, reference, part)):
            if subscripts.within(variable).size:
                table, source, choice = subscripts.slots(variable)
                offsets = choice.candidates.offsets() if choice else np.zeros(1, np.intp)
                yield _Reading(rows, table, np.arange(len(rows)) if source is None else source, offsets)

    def _names(self, groups: Iterable[np.ndarray]) -> list[str]:
        slots, variables = np.unique(np.concatenate([np.zeros(0, np.intp), *groups])), self._graph.variables
        names = map(variables.name_of, slots[variables.roles()[slots] != Role.HOLE].tolist())
        return sorted(names, key=lambda name: name.partition("[")[0])


def _left(item: Placed) -> np.ndarray:
    assert item.slots is not None
    return item.slots


def _used(item: Placed, nested: Nested) -> list[tree.Reference]:
    found = [reference for part in right_side(nested.relation) for reference in references(part)]
    return [used for used in found if used.subscripts is not None or used.name not in item.scope.counters]
