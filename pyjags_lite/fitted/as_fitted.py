"""The relations of a model by name, with the shapes and the fixed values that they had in the fit."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from pyjags_lite.errors import ModelError
from pyjags_lite.graph.building.expressions import Evaluator, NotYet
from pyjags_lite.graph.building.scope import Scope
from pyjags_lite.graph.building.unroll import Graph
from pyjags_lite.graph.statements import Nested, flatten, references, right_side
from pyjags_lite.graph.variables import Role, Variables
from pyjags_lite.library.catalogue import OBSERVABLE, find_function
from pyjags_lite.library.functions import Result
from pyjags_lite.library.workspace import Workspace
from pyjags_lite.syntax import tree


def is_stochastic(nested: Nested) -> bool:
    return isinstance(nested.relation, tree.Stochastic)


def result_of(call: tree.Call) -> Result:
    if call.function in (":", "dim"):
        return Result.ARRAY
    function = find_function(call.function)
    return function.result if function else Result.SCALAR


def reachable(edges: Mapping[str, Iterable[str]], names: Iterable[str]) -> set[str]:
    found, waiting = set(), list(names)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += edges.get(name, ())
    return found


def _by_name(statements: Sequence[tree.Statement]) -> dict[str, list[Nested]]:
    relations: dict[str, list[Nested]] = {}
    for nested in flatten(statements):
        relations.setdefault(nested.name, []).append(nested)
    return relations


class AsFitted:
    def __init__(self, file: tree.ModelFile, data: Mapping[str, np.ndarray], graph: Graph) -> None:
        self.data, self.variables, self.declarations = data, graph.variables, file.declarations
        self._image = graph.space.slots.image
        self._censored = {span for nodes in graph.nodes if nodes.censoring.ends for span in graph.spans_of(nodes)}
        self.model, self.preparation = _by_name(file.model), _by_name(file.data)
        self.relations = self.model | self.preparation  # what gives each name the values that others read
        self.uses = {name: set().union(*[n.names_used() for n in group]) for name, group in self.relations.items()}
        self.responses = [v.name for v in self.variables if (v.roles == Role.OBSERVED).any()]
        self._random = {v.name for v in self.variables if np.isnan(self._image[v.slots[v.roles != Role.HOLE]]).any()}
        space = Workspace()
        self._evaluator = Evaluator(space, Variables(space.slots), set(), [])  # its slots are not the fit's

    def __contains__(self, name: str) -> bool:
        return name in self.variables or name in self.data

    def values(self, name: str) -> np.ndarray:
        """NaN where an element is random or undefined."""
        if name not in self.variables:
            return np.atleast_1d(self.data[name])
        return self._image[self.variables[name].slots].reshape(self.shape(name), order="F")

    def shape(self, name: str) -> tuple[int, ...]:
        return self.variables[name].shape if name in self.variables else np.shape(self.data.get(name, 0)) or (1,)

    def is_fixed(self, name: str) -> bool:
        return name in self and name not in self._random

    def is_computed(self, name: str) -> bool:
        """Whether some of it is a function of other variables."""
        laws = [n.relation.distribution if is_stochastic(n) else None for n in self.relations.get(name, ())]  # type: ignore[union-attr]
        return any(law is None or law.function in OBSERVABLE for law in laws)

    def divides(self, name: str) -> bool:
        """Whether the name stands in a denominator, as a count of rows does."""
        waiting = [
            part for group in self.relations.values() for nested in group for part in right_side(nested.relation)
        ]
        for node in waiting:
            if isinstance(node, tree.Chain):
                below = [part for sign, part in zip(node.operators, node.operands[1:], strict=True) if sign == "/"]
                if any(found.name == name for part in below for found in references(part)):
                    return True
            waiting += getattr(node, "operands", ()) or getattr(node, "arguments", ())
        return False

    def uncensored(self, nested: Nested) -> Nested:
        relation = nested.relation
        if isinstance(relation, tree.Stochastic) and relation.bounds and relation.span in self._censored:
            return Nested(replace(relation, bounds=None), nested.loops)
        return nested

    def subscripts(self, node: tree.Reference) -> tuple[tree.Expression | None, ...]:
        """A bare name has a blank for each axis."""
        return node.subscripts or (None,) * len(self.shape(node.name))

    def is_vector(self, node: tree.Reference, axis: int, counters: Collection[str]) -> bool:
        if (subscript := self.subscripts(node)[axis]) is None:
            return self.shape(node.name)[axis : axis + 1] != (1,)
        return self.rank(subscript, counters) > 0

    def rank(self, node: tree.Expression, counters: Collection[str]) -> int:
        """How many axes a value has, as it is written: a range has one even in a pass where its ends meet."""
        match node:
            case tree.Reference() if node.subscripts or node.name not in counters:
                return sum(self.is_vector(node, axis, counters) for axis in range(len(self.subscripts(node))))
            case tree.Subscripted():
                return sum(part is None or self.rank(part, counters) > 0 for part in node.subscripts)
            case tree.Chain():
                return max(self.rank(part, counters) for part in node.operands)
            case tree.Call(function="%*%"):
                ranks = [self.rank(part, counters) for part in node.arguments]
                return sum(ranks) - 2 * all(ranks)
            case tree.Call(function=":" | "dim" | "c" | "rep"):
                return 1
            case tree.Call() if result_of(node) is not Result.SCALAR:
                is_one_place = result_of(node) is Result.ORDERING and len(node.arguments) > 1
                return 0 if is_one_place else max(self.rank(part, counters) for part in node.arguments)
        return 0

    def number(self, node: tree.Expression, counters: Mapping[str, float] | None = None) -> float | None:
        """The value that a scalar expression had, if it was fixed."""
        known = self._evaluator.variables
        for name in {found.name for found in references(node)}:
            if name in self and name not in known and self.values(name).size:
                known.add(name, self.shape(name), self.values(name)).roles[:] = Role.CONSTANT
        scope = Scope({name: np.array([value]) for name, value in (counters or {}).items()}, 1)
        try:
            value = self._evaluator.value(node, scope)
        except ModelError, NotYet:
            return None
        return value.expr.value if value.size == 1 else None

    def summary(self, node: tree.Expression, counters: Collection[str]) -> tree.Number | None:
        """The fitted value of a call that makes one fixed number of arrays, such as ``mean(x)``."""
        if not isinstance(node, tree.Call):
            return None
        if not all(found.name not in counters and self.is_fixed(found.name) for found in references(node)):
            return None
        if self.rank(node, counters) or not any(self.rank(part, counters) for part in node.arguments):
            return None
        value = self.number(node)
        return None if value is None else tree.Number(value, node.span)
