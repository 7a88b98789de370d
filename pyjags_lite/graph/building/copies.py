"""Merges the relations of a generated file that differ only in their numbers, so that they are built as one loop.

The first relation stands for all. Its scope has a pass for each copy, and knows that copy's numbers and place.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyjags_lite.errors import Span
from pyjags_lite.graph.building.scope import MAX_SHAPES, TOP, Scope
from pyjags_lite.graph.statements import Nested, right_side
from pyjags_lite.syntax import tree

FEWEST_COPIES = 20  # fewer were probably written by hand, and cost little to build apart
# These take their structure from arguments that must be the same in every pass.
_BUILT_APART = ("drw1", "logdensity.rw1", "car.normal")
_COPY = "#copy"  # a counter that no model can name


@dataclass(frozen=True, eq=False)
class Copies(Scope):
    relations: Sequence[Nested]
    varying: Mapping[tree.Expression, np.ndarray]  # by a number in the first relation, its value in each

    def numbers(self, node: tree.Expression) -> np.ndarray | None:
        return self.varying[node][self.counters[_COPY]] if node in self.varying else None

    def place(self, span: Span, row: int = 0) -> Span:
        pairs = zip(_parts(self.relations[0]), _parts(self.relations[self.counters[_COPY][row]]), strict=True)
        return next((own.span for first, own in pairs if first and first.span == span), span)


def merged(relations: Iterable[Nested]) -> dict[Nested, Scope]:
    """The relations to build, in their order, each with the scope that lies outside its loops."""
    scopes = dict.fromkeys(relations, TOP)
    alike: dict[tuple[object, ...], list[Nested]] = {}
    for nested in scopes:
        alike.setdefault(tuple(map(_form, _parts(nested))), []).append(nested)
    for group in alike.values():
        # Each copy may have a range of its own length, and one relation may have only so many lengths.
        for start in range(0, len(group), MAX_SHAPES) if len(group) >= FEWEST_COPIES else ():
            first, *others = batch = group[start : start + MAX_SHAPES]
            scopes[first] = Copies({_COPY: np.arange(len(batch))}, len(batch), batch, _varying(batch))
            for nested in others:
                del scopes[nested]
    return scopes


def _varying(relations: Sequence[Nested]) -> dict[tree.Expression, np.ndarray]:
    numbers = [[part for part in _parts(nested) if _number(part) is not None] for nested in relations]
    table = np.array([list(map(_number, row)) for row in numbers], float)
    return {node: values for node, values in zip(numbers[0], table.T, strict=True) if (values != values[0]).any()}


def _number(node: Any) -> float | None:
    """A sign belongs to its number, so that ``b * 2`` and ``b * -2`` are alike."""
    match node:
        case tree.Number():
            return node.value
        case tree.Call(function="-", arguments=(tree.Number() as number,)):
            return 0.0 - number.value
    return None


def _parts(nested: Nested) -> list[Any]:
    """Every node of a relation and of the heads of its loops, breadth first. What is left blank is None."""
    relation = nested.relation
    parts: list[Any] = [*nested.loops, relation, relation.target, *right_side(relation)]
    parts += [relation.bounds] if isinstance(relation, tree.Stochastic) else []
    for part in parts:
        match part:
            case tree.Reference():
                parts += part.subscripts or ()
            case tree.Call() if _number(part) is None:
                parts += part.arguments
            case tree.Chain():
                parts += part.operands
            case tree.Subscripted():
                parts += [part.value, *part.subscripts]
            case tree.Loop():
                parts.append(part.range)
    return parts


def _form(node: Any) -> object:
    """All that a node says, but for its value if it is a number, and for what the nodes below it say."""
    if _number(node) is not None:
        return tree.Number
    match node:
        case tree.Reference():
            return tree.Reference, node.name, node.subscripts and len(node.subscripts)
        case tree.Call() if node.function in _BUILT_APART:
            return node
        case tree.Call():
            return tree.Call, node.function, len(node.arguments)
        case tree.Chain():
            return tree.Chain, node.operators
        case tree.Subscripted():
            return tree.Subscripted, len(node.subscripts)
        case tree.Loop():
            return tree.Loop, node.counter
        case tree.Deterministic():
            return tree.Deterministic, node.link
        case tree.Bounds():
            return tree.Bounds, node.kind
    return type(node)
