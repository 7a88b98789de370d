"""The part of a model that a simulation needs, rewritten as a model of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pyjags_lite.graph.statements import Nested, references, right_side
from pyjags_lite.graph.unroll import Graph, unroll
from pyjags_lite.syntax import tree

_SUMMARIES = ("mean", "sd", "var", "sum", "min", "max", "sort", "median")
_FITTED = " (as fitted)"


def _rewritten(node: Any, change: Callable[[Any], Any]) -> Any:
    """A relation or an expression, with each outermost part that ``change`` answers for replaced."""
    if isinstance(node, tuple):
        return tuple(_rewritten(part, change) for part in node)
    if node is None or (changed := change(node)) is not None:
        return node and changed
    fields = ["distribution", "bounds", "lower", "upper", "arguments", "operands", "subscripts"]
    fields += ["value"] * (not isinstance(node, tree.Number))
    return replace(node, **{name: _rewritten(getattr(node, name), change) for name in fields if hasattr(node, name)})


def _has_summary(node: tree.Expression | None) -> bool:
    match node:
        case tree.Call(function=function, arguments=parts):
            return function in _SUMMARIES or any(map(_has_summary, parts))
        case tree.Chain(operands=parts):
            return any(map(_has_summary, parts))
    return False


def hold_summaries(
    relations: Sequence[Nested], fitted: Mapping[str, np.ndarray], moving: Callable[[tree.Loop], bool]
) -> tuple[list[Nested], dict[str, np.ndarray]]:
    """Point summaries of the data at copies of the fitted data, and return those copies.

    A model that centres by ``mean(x)`` means the mean that it was fitted with. A summary of each row, which uses the
    counter of a ``moving`` loop, follows the new rows.
    """
    copies: dict[str, np.ndarray] = {}

    def held(nested: Nested) -> Nested:
        counters = {loop.counter for loop in nested.loops if not moving(loop)}

        def to_copy(node: Any) -> Any:
            if not isinstance(node, tree.Reference) or node.name in counters:
                return None
            copies[node.name + _FITTED] = fitted[node.name]
            return replace(node, name=node.name + _FITTED, subscripts=_rewritten(node.subscripts, to_copy))

        def is_fixed(node: tree.Expression) -> bool:
            rows = {loop.counter for loop in nested.loops} - counters
            return all(r.name in counters or (r.name in fitted and r.name not in rows) for r in references(node))

        def summary(node: Any) -> Any:
            is_summary = isinstance(node, tree.Call) and node.function in _SUMMARIES
            return _rewritten(node, to_copy) if is_summary and is_fixed(node) else None

        relation = nested.relation
        if isinstance(relation, tree.Deterministic) and _has_summary(relation.value) and is_fixed(relation.value):
            if nested.loops or np.size(fitted.get(nested.name, ())) == 1:  # as in sum(x) / n, where n must stay too
                return Nested(replace(relation, value=_rewritten(relation.value, to_copy)), nested.loops)
        return Nested(_rewritten(relation, summary), nested.loops)

    return [held(nested) for nested in relations], copies


def ancestry(relations: Sequence[Nested], names: Iterable[str], given: Iterable[str] = ()) -> set[str]:
    """These names and all that they are computed from, stopping at the ``given`` ones."""
    uses: dict[str, set[str]] = {}
    for nested in relations:
        uses.setdefault(nested.name, set()).update(nested.names_used())
    for name in given:
        uses.pop(name, None)
    found, waiting = set(), list(names)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += uses.get(name, ())
    return found


def subscripted_by(nested: Nested, counter: str) -> Iterator[tuple[str, int]]:
    """The arrays and axes that a relation subscripts with just this counter."""
    for part in [nested.relation.target, *right_side(nested.relation)]:
        for found in references(part):
            for axis, subscript in enumerate(found.subscripts or ()):
                if isinstance(subscript, tree.Reference) and subscript.name == counter:
                    yield found.name, axis


def replicate(nested: Nested, name: str, shape: tuple[int, ...], censored: bool) -> Nested:
    """A response's relation under another name, uncensored, and with its blank subscripts written out."""
    relation = nested.relation
    assert isinstance(relation, tree.Stochastic)
    span, subscripts = relation.target.span, relation.target.subscripts
    if subscripts:
        whole = [tree.Call(":", (tree.Number(1.0, span), tree.Number(float(n), span)), span) for n in shape]
        subscripts = tuple(given or blank for given, blank in zip(subscripts, whole, strict=True))
    bounds = None if censored and relation.bounds and relation.bounds.kind != "T" else relation.bounds
    return Nested(replace(relation, target=tree.Reference(name, subscripts, span), bounds=bounds), nested.loops)


def unroll_part(
    relations: Sequence[Nested], declarations: Sequence[tree.Reference], arrays: Mapping[str, np.ndarray]
) -> Graph:
    statements = []
    for nested in relations:
        statement: tree.Statement = nested.relation
        for loop in nested.loops[::-1]:
            statement = replace(loop, body=(statement,))
        statements.append(statement)
    defined = {nested.name for nested in relations}
    return unroll(statements, [item for item in declarations if item.name in defined], arrays)
