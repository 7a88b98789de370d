"""A block's relations as a flat list, and the names that each uses."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from pyjags_lite.syntax import tree


def references(node: tree.Expression | None) -> Iterator[tree.Reference]:
    """Every reference in an expression, subscripts included."""
    stack = [node]
    while stack:
        match stack.pop():
            case tree.Reference() as reference:
                yield reference
                stack += reference.subscripts or ()
            case tree.Call(arguments=parts) | tree.Chain(operands=parts):
                stack += parts
            case tree.Subscripted() as subscripted:
                stack += [subscripted.value, *subscripted.subscripts]


def right_side(relation: tree.Relation) -> list[tree.Expression | None]:
    if isinstance(relation, tree.Deterministic):
        return [relation.value]
    return [relation.distribution, *([relation.bounds.lower, relation.bounds.upper] if relation.bounds else [])]


@dataclass(eq=False)
class Nested:
    """A relation with the loops around it."""

    relation: tree.Relation
    loops: tuple[tree.Loop, ...]

    @property
    def name(self) -> str:
        return self.relation.target.name

    def references(self) -> Iterator[tree.Reference]:
        for part in [self.relation.target, *right_side(self.relation), *[loop.range for loop in self.loops]]:
            yield from references(part)

    def names_used(self) -> set[str]:
        counters = {loop.counter for loop in self.loops}
        inside = [*right_side(self.relation), *(self.relation.target.subscripts or ())]
        used = [
            found for part in inside for found in references(part) if found.subscripts or found.name not in counters
        ]
        used += [found for loop in self.loops for found in references(loop.range)]
        return {found.name for found in used}


def names_in(relations: Iterable[Nested]) -> set[str]:
    """All that these relations define or use."""
    return {name for nested in relations for name in (nested.name, *nested.names_used())}


def flatten(statements: Sequence[tree.Statement], loops: tuple[tree.Loop, ...] = ()) -> Iterator[Nested]:
    for statement in statements:
        if isinstance(statement, tree.Loop):
            yield from flatten(statement.body, (*loops, statement))
        else:
            yield Nested(statement, loops)
