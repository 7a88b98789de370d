"""Directed cycles, among them those through observed nodes, whose values leave no trace in expressions."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from pyjags_lite.errors import ModelError, Span
from pyjags_lite.graph.building.expressions import Evaluator
from pyjags_lite.graph.building.relations import Placed
from pyjags_lite.graph.building.scope import by_shape
from pyjags_lite.graph.building.subscripts import Subscripts
from pyjags_lite.graph.statements import right_side
from pyjags_lite.graph.variables import Role, Variables
from pyjags_lite.native.dependencies import CycleError, Dependencies
from pyjags_lite.syntax import tree


def cycle_error(cycle: CycleError, variables: Variables, span_of: Callable[[int], Span | None]) -> ModelError:
    named = [(slot, variable) for slot in cycle.slots if (variable := variables.holding(slot))]
    names = [variable.element(slot) for slot, variable in named]
    shown = names if len(names) <= 8 else [*names[:6], "...", names[-1]]
    cure = "A node cannot depend on itself, even through other nodes or through a branch of ifelse that is not taken."
    if any(variable.roles[slot - variable.first] == Role.OBSERVED for slot, variable in named):
        cure += " To use a summary of the data as a constant, compute it in a data { } block."
    problem = f"there is a directed cycle: {' depends on '.join([*shown, names[0]])}"
    return ModelError(problem, span_of(named[0][0]), cure)


def _parents(relation: tree.Relation) -> Iterator[tree.Reference]:
    """The references that are used as values. Subscripts and sizes are not, nor is a multinomial's total."""
    stack = right_side(relation)
    while stack:
        match node := stack.pop():
            case tree.Reference():
                yield node
            case tree.Call(function="length" | "dim" | ":"):
                pass
            case tree.Call(function="dmulti" | "dmultinom" | "rep"):
                stack.append(node.arguments[0])
            case tree.Call(arguments=parts) | tree.Chain(operands=parts):
                stack += parts
            case tree.Subscripted():
                stack.append(node.value)


def check_observed_cycles(evaluator: Evaluator, placed: Sequence[Placed]) -> None:
    """Raise ``CycleError`` if these relations' elements depend on themselves."""
    variables, names = evaluator.variables, {item.relation.target.name for item in placed}
    if not any((variables[name].roles == Role.OBSERVED).any() for name in names):
        return
    reads = []
    for item in placed:
        assert item.slots is not None
        for node in _parents(item.relation):
            if node.name in names and (node.subscripts or node.name not in item.scope.counters):
                for rows, _, subscripts in by_shape(item.scope, partial(Subscripts, evaluator, node)):
                    if subscripts.within(variables[node.name]).size and not subscripts.random_axes:
                        reads.append((*subscripts.slots(variables[node.name])[:2], item.slots[:, rows]))
    links, size = [], evaluator.space.slots.size
    for slots, source, targets in reads:
        hubs = size + np.arange(slots.shape[1])  # one for each distinct array, however many passes read it
        size += len(hubs)
        links.append((slots.ravel(), np.tile(hubs, len(slots))))
        links.append((np.tile(hubs if source is None else hubs[source], len(targets)), targets.ravel()))
    Dependencies([], size, links).depths()
