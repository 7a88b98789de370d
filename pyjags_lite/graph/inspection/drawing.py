"""Lays out relations as Graphviz DOT text, with a plate for each loop."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from pyjags_lite.graph.statements import Nested, references
from pyjags_lite.syntax import tree

_STYLES = {
    "constant": "shape=plaintext",
    "deterministic": "shape=box, style=rounded",
    "unobserved": "shape=ellipse",
    "partly observed": 'shape=ellipse, style="filled,dashed", fillcolor=gray92',
    "observed": "shape=ellipse, style=filled, fillcolor=gray80",
}
_LONGEST_LINE = 60


def _quoted(*lines: str) -> str:
    """Source text may hold comments, and nothing in them may be taken for DOT, an escape or an entity."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    plain = (" ".join("".join(c if c.isprintable() else " " for c in line).split()) for line in lines)
    short = (line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..." for line in plain)
    return '"' + "\\n".join(line.translate(escapes) for line in short) + '"'


@dataclass
class _Shape:
    label: str
    kind: str


@dataclass
class _Plate:
    shapes: list[int] = field(default_factory=list)
    inner: dict[str, _Plate] = field(default_factory=dict)


class Drawing:
    """A shape for each relation and each constant. Loops with the same head share a plate."""

    def __init__(self) -> None:
        self._shapes: list[_Shape] = []
        self._numbers: dict[tree.Relation | str, int] = {}
        self._edges: set[tuple[int, int]] = set()
        self._top = _Plate()

    def relation(self, nested: Nested, observed: np.ndarray) -> int:
        """The number of a relation's shape. ``observed`` marks the elements of some of its passes."""
        relation = nested.relation
        if isinstance(relation, tree.Deterministic):
            return self._add(relation, _Shape(_quoted(relation.target.span.text), "deterministic"), nested.loops)
        kind = "observed" if observed.all() else "partly observed" if observed.any() else "unobserved"
        label = _quoted(relation.target.span.text, f"~ {relation.distribution.function}")
        number = self._add(relation, _Shape(label, kind), nested.loops)
        if self._shapes[number].kind != kind:
            self._shapes[number].kind = "partly observed"
        return number

    def constant(self, used: tree.Reference, loops: Sequence[tree.Loop]) -> int:
        """The number of a constant's shape, which lies in the loops that subscript it where it is first used."""
        names = {found.name for found in references(used)}
        loops = [loop for loop in loops if loop.counter in names]
        return self._add(used.name, _Shape(_quoted(used.span.text), "constant"), loops)

    def edge(self, parent: int, child: int) -> None:
        self._edges.add((parent, child))

    def text(self) -> str:
        head = ['graph [fontname="Helvetica", labelloc=b, labeljust=r]', 'node [fontname="Helvetica"]']
        edges = [f"n{parent} -> n{child}" for parent, child in sorted(self._edges)]
        body = "".join(f"  {line}\n" for line in [*head, *self._lines(self._top, "cluster"), *edges])
        return f"digraph model {{\n{body}}}\n"

    def _add(self, key: tree.Relation | str, shape: _Shape, loops: Sequence[tree.Loop]) -> int:
        if key not in self._numbers:
            plate = self._top
            for loop in loops:
                head = f"{loop.counter} in {''.join(loop.range.span.text.split())}"
                plate = plate.inner.setdefault(head, _Plate())
            self._numbers[key] = len(self._shapes)
            plate.shapes.append(len(self._shapes))
            self._shapes.append(shape)
        return self._numbers[key]

    def _lines(self, plate: _Plate, name: str) -> Iterator[str]:
        for number in plate.shapes:
            shape = self._shapes[number]
            yield f"n{number} [label={shape.label}, {_STYLES[shape.kind]}]"
        for position, (head, inner) in enumerate(plate.inner.items(), 1):
            yield f"subgraph {name}_{position} {{"
            yield f"  label={_quoted(head)}"
            yield from (f"  {line}" for line in self._lines(inner, f"{name}_{position}"))
            yield "}"
