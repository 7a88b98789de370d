"""Observations that a model's loops never reach, as with N = 15 and 56 rows.

Many sound models leave single cells unused, such as those before an animal's first capture. So a value counts as
unused only if nothing reads it, and it lies in a whole row, column or layer that no relation of its array reaches.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pyjags_lite.errors import Span
from pyjags_lite.graph.building.unroll import Graph
from pyjags_lite.graph.statements import Nested, flatten, references, right_side
from pyjags_lite.graph.variables import Role, Variable
from pyjags_lite.syntax import tree


class Unused(NamedTuple):
    name: str
    values: int
    given: int  # the values of the array that are not missing
    block: str  # the smallest that holds them
    span: Span

    @property
    def message(self) -> str:
        problem = f"the model uses {self.given - self.values:,} of the {self.given:,} values of {self.name} in the data"
        problem += f", and no node uses the other {self.values:,}, in {self.block}"
        cure = "Check the range of the loop. If they are meant to be left out, remove them or make them missing."
        return f"line {self.span.line}: {problem}\n{self.span.excerpt()}\n{cure}"


def find_unused(file: tree.ModelFile, model: Graph, data_block: Graph | None) -> list[Unused]:
    graphs = [model, data_block] if data_block else [model]
    responses: dict[str, list[tuple[Nested, tree.Reference]]] = {}
    for nested in flatten(file.model):
        if isinstance(nested.relation, tree.Stochastic):
            responses.setdefault(nested.name, []).append((nested, nested.relation.target))
    found = [_unused(model, name, uses, graphs) for name, uses in responses.items()]
    if data_block:
        sources = _transformed(list(flatten(file.data)), responses)
        found += [_unused(data_block, name, uses, graphs) for name, uses in sources.items() if name not in responses]
    return [unused for unused in found if unused]


def _transformed(relations: list[Nested], responses: Iterable[str]) -> dict[str, list[tuple[Nested, tree.Reference]]]:
    """The arrays from which a data block computes responses element by element, as y in ``z[i] <- log(y[i])``."""
    sources: dict[str, list[tuple[Nested, tree.Reference]]] = {}
    waiting = list(responses)
    for name in waiting:
        for nested in relations:
            if nested.name == name and isinstance(nested.relation, tree.Deterministic):
                for found in references(right_side(nested.relation)[0]):
                    if found.subscripts and _spelling(found) == _spelling(nested.relation.target):
                        sources.setdefault(found.name, []).append((nested, found))
                        waiting += [found.name] * (found.name not in waiting)
    return sources


def _spelling(reference: tree.Reference) -> list[str]:
    return ["".join(part.span.text.split()) if part else "" for part in reference.subscripts or ()]


def _unused(
    graph: Graph, name: str, uses: Sequence[tuple[Nested, tree.Reference]], graphs: list[Graph]
) -> Unused | None:
    if name not in graph.variables or not (variable := graph.variables[name]).in_data:
        return None
    if not (spare := variable.roles == Role.CONSTANT).any():
        return None
    for reader in graphs:
        if name in reader.variables and reader.variables[name].shape == variable.shape:
            spare &= ~reader.variables[name].read
    if not spare.any():
        return None
    values = graph.space.slots.image[variable.slots].reshape(variable.shape, order="F")
    spare = spare.reshape(variable.shape, order="F")
    taken = variable.roles > Role.CONSTANT if uses[0][1] is uses[0][0].relation.target else variable.read
    reached, ragged = _reach(graph, variable, uses, taken.reshape(variable.shape, order="F"))
    unused, span = np.zeros(variable.shape, bool), uses[0][1].span
    for axis, marks in enumerate(reached):
        positions = np.arange(len(marks)).reshape([-1] + [1] * (spare.ndim - axis - 1))
        missed = spare & ~marks[positions]
        before = missed & (positions < marks.argmax())
        after = missed & ~before
        # One repeated value is what a model conditions on in first columns, and the zeros trick in a whole array.
        if axis in ragged or _all_alike(values[before] if axis else values.ravel()):
            missed = after
        if ragged and _all_alike(values[missed]):  # padding
            continue
        if missed.any():
            unused |= missed
            span = _loop_of(*uses[0], axis) or span
    if not unused.any():
        return None
    given = int(np.count_nonzero(np.isin(variable.roles, [Role.CONSTANT, Role.OBSERVED])))
    return Unused(name, int(unused.sum()), given, variable.block(variable.slots[unused.ravel("F")]), span)


def _all_alike(values: np.ndarray) -> bool:
    return bool((values == values[:1]).all())


def _reach(
    graph: Graph, variable: Variable, uses: Sequence[tuple[Nested, tree.Reference]], taken: np.ndarray
) -> tuple[list[np.ndarray], set[int]]:
    """For each axis the positions that the relations come to, and the axes along which their reach varies."""
    axes, ragged = range(taken.ndim), set()
    reached = [np.asarray(taken.any(axis=tuple(set(axes) - {axis}))) for axis in axes]
    for nested, reference in uses:
        for axis, subscript in enumerate((reference.subscripts or ())[: taken.ndim]):
            loops = _loops_in(subscript, nested.loops)
            # A pass whose inner loop is empty has left its row out on purpose.
            if isinstance(subscript, tree.Reference) and not subscript.subscripts and loops:
                if (scope := graph.scopes.get(loops[0])) and scope.count:
                    passes = scope.counters[subscript.name].astype(np.intp) - 1
                    reached[axis][passes[(passes >= 0) & (passes < variable.shape[axis])]] = True
            is_range = isinstance(subscript, tree.Call) and subscript.function == ":"
            outer = (_loops_in(loop.range, nested.loops[: nested.loops.index(loop)]) for loop in loops)
            if taken.ndim > 1 and loops and (is_range or any(outer)):
                ragged.add(axis)
    for axis in ragged:  # a triangle of a square array has each unit as a row or as a column
        for other in axes:
            if variable.shape[other] == variable.shape[axis]:
                reached[axis] = reached[other] = reached[axis] | reached[other]
    return reached, ragged


def _loops_in(expression: tree.Expression | None, loops: Sequence[tree.Loop]) -> list[tree.Loop]:
    names = {found.name for found in references(expression) if found.subscripts is None}
    return [loop for loop in loops if loop.counter in names]


def _loop_of(nested: Nested, reference: tree.Reference, axis: int) -> Span | None:
    subscripts = (reference.subscripts or ())[axis : axis + 1]
    return next((loop.range.span for part in subscripts for loop in _loops_in(part, nested.loops)), None)
