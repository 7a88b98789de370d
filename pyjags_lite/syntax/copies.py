"""Finds the statements of a generated file that differ only in their numbers, so that one of each need be parsed.

The text is cut into statements by a guess. The parser then reads it without the later copies, and the guess stands
only if every piece that is left turns out to be one statement. So the grammar alone decides what is in the language.
"""

from __future__ import annotations

import bisect
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from pyjags_lite.errors import Span
from pyjags_lite.syntax import tree
from pyjags_lite.syntax.builder import MAX_DEPTH, model_parser

# A file with so many copies of one statement is taken to be generated. In any other, each statement stands alone.
FEWEST_COPIES = 20
_NAME_END, _NOT_SCALAR = re.compile(r"[\w.]"), re.compile(r"[\s#]*(?:[\[(]|in\b)")


class WrongGuess(Exception):
    """The text is not cut into statements as was guessed."""


class _Patterns(NamedTuple):
    comment: re.Pattern[str]
    gap: re.Pattern[str]  # between two statements
    number: re.Pattern[str]  # with a minus that can only be its own, or at the end of a name


@functools.cache
def _patterns() -> _Patterns:
    def terminal(name: str) -> str:
        pattern = model_parser().get_terminal(name).pattern.to_regexp()
        return "(?>" + re.sub(r"(?<!\\)\((?!\?)", "(?:", pattern) + ")"

    next_statement = rf"(?=[A-Za-z])(?!{terminal('BOUND')}|{terminal('IN')})"
    blank_gap = rf"(?<=[\w.)\]])(?<![\s#]in)(?:[\s#]++|(?<=[)\]])){next_statement}"
    minus = rf"(?<=[-+*/^=:(\[,]) ?-(?!{terminal('NUMBER')}[\s#]*+{terminal('POWER')})"
    return _Patterns(
        re.compile(f"{terminal('LINE_COMMENT')}|{terminal('BLOCK_COMMENT')}"),
        re.compile(rf"((?<![\s#])[\s#]*+[;{{}}][\s#;{{}}]*+|{blank_gap})"),
        re.compile(rf"(?=[- .0-9])((?<![\w.])(?:{minus}| ?){terminal('NUMBER')}|(?<=[A-Za-z._])[0-9]++(?![\w.]))"),
    )


def _without_comments(text: str) -> str:
    """The text with each character of a comment made a #, so that positions hold."""
    return _patterns().comment.sub(lambda comment: "#" * len(comment[0]), text)


@dataclass(slots=True, eq=False)
class _Piece:
    """What is guessed to be a statement, or a whole block."""

    start: int
    stop: int
    body: list[_Piece] | None = None  # of a loop or a block
    size: int = 1  # in statements


def _blocks(text: str) -> list[_Piece]:
    """The data block, if there is one, and the model block."""
    parts, position, count = _patterns().gap.split(text), 0, 0
    bodies: list[list[_Piece]] = [[]]
    for words, gap in zip(parts[::2], parts[1::2], strict=False):
        bodies[-1].append(_Piece(position, position := position + len(words)))
        count += 1
        for offset, mark in enumerate(gap) if "{" in gap or "}" in gap else ():
            if mark == "{" and bodies[-1] and len(bodies) <= MAX_DEPTH:
                head = bodies[-1][-1]
                head.body, head.size = [], head.size - count
                bodies.append(head.body)
            elif mark == "}" and len(bodies) > 1:
                bodies.pop()
                head = bodies[-1][-1]
                head.stop, head.size = position + offset + 1, head.size + count
            elif mark in "{}":
                raise WrongGuess
        position += len(gap)
    return [piece for piece in bodies[0] if piece.body is not None]


class _Shape(NamedTuple):
    """The statements of one block that are the same but for their numbers."""

    pieces: list[_Piece]
    numbers: list[list[str]]


def _by_names(shape: _Shape, words: Sequence[str]) -> Iterable[_Shape]:
    """Only a long series of scalars, y1 to y500, is like a subscript. Other numbered names tell shapes apart."""
    distinguishing = [
        column
        for column, (before, after) in enumerate(itertools.pairwise(words))
        if _NAME_END.match(before[-1:])
        and (_NOT_SCALAR.match(after) or len({numbers[column] for numbers in shape.numbers}) < FEWEST_COPIES)
    ]
    if not distinguishing:
        return [shape]
    shapes: defaultdict[Any, _Shape] = defaultdict(lambda: _Shape([], []))
    for piece, numbers, names in zip(*shape, map(itemgetter(*distinguishing), shape.numbers), strict=True):
        shapes[names].pieces.append(piece)
        shapes[names].numbers.append(numbers)
    return shapes.values()


class Abridgement:
    """``text`` is the source with all but the first copy of each statement made blank."""

    def __init__(self, source: str) -> None:
        self._source, self._plain = source, _without_comments(source)
        self._blocks = _blocks(self._plain)
        shapes = [shape for block in self._blocks for shape in self._repeated(block.body or [])]
        self.is_worthwhile = any(len(shape.pieces) >= FEWEST_COPIES for shape in shapes)
        self._shapes = {shape.pieces[0]: shape for shape in shapes}
        self._left_out = {piece for shape in shapes for piece in shape.pieces[1:]}

    def _repeated(self, body: list[_Piece]) -> Iterator[_Shape]:
        shapes: dict[tuple[str, ...], _Shape] = {}
        split = _patterns().number.split
        for piece in body:
            if piece.size >= FEWEST_COPIES:  # the copies inside it matter more than any copies of it
                yield from self._repeated(piece.body or [])
                continue
            parts = split(self._plain[piece.start : piece.stop])
            shape = shapes.get(words := tuple(parts[::2])) or shapes.setdefault(words, _Shape([], []))
            shape.pieces.append(piece)
            shape.numbers.append(parts[1::2])
        for words, shape in shapes.items():
            if len(shape.pieces) > 1:
                yield from (part for part in _by_names(shape, words) if len(part.pieces) > 1)

    @property
    def text(self) -> str:
        blanks = [(piece.start, piece.stop) for piece in self._left_out]
        for piece in self._shapes:  # a sign belongs to the first copy's number, not to the shape
            blanks += [(hole.start(), hole.start() + hole[0].index("-") + 1) for hole in self._negative(piece)]
        parts: list[str] = []
        position = 0
        for start, stop in sorted(blanks):
            if (between := self._source[position:start]).strip("; \t\r\n"):
                parts.append(between)
                position = start
            parts.append(" " * (stop - position))
            position = stop
        return "".join([*parts, self._source[position:]])

    def _numbers_in(self, piece: _Piece) -> Iterator[re.Match[str]]:
        return _patterns().number.finditer(self._plain, piece.start, piece.stop)

    def _negative(self, piece: _Piece) -> list[re.Match[str]]:
        return [hole for hole in self._numbers_in(piece) if hole[0].lstrip().startswith("-")]

    def restored(self, file: tree.ModelFile) -> tree.ModelFile:
        """The tree of the source, from the tree of ``text``."""
        *data, model = self._blocks
        return tree.ModelFile(
            file.declarations,
            self._restored(file.data, data[0].body if data else None),
            self._restored(file.model, model.body),
            self._source,
            file.open_ranges,
        )

    def _restored(self, statements: Sequence[tree.Statement], body: list[_Piece] | None) -> tuple[tree.Statement, ...]:
        pieces, restored = [piece for piece in body or () if piece not in self._left_out], []
        if [piece.start for piece in pieces] != [statement.span.start for statement in statements]:
            raise WrongGuess
        for piece, statement in zip(pieces, statements, strict=True):
            if isinstance(statement, tree.Loop):
                statement = replace(statement, body=self._restored(statement.body, piece.body))
            elif piece.stop != statement.span.stop:
                raise WrongGuess
            restored.append(self._copies(statement, self._shapes[piece]) if piece in self._shapes else statement)
        return tuple(restored)

    def _copies(self, statement: tree.Statement, shape: _Shape) -> tree.Copies:
        first, count = shape.pieces[0], len(shape.pieces)
        leaves = {node.span.stop: node for node in _leaves(statement)}
        for hole, column in zip(self._numbers_in(first), zip(*shape.numbers, strict=True), strict=True):
            match leaves.get(hole.end()):
                case tree.Number() as number:
                    values = np.array(list(map(float, column))) + 0.0
                    number.value, number.by_copy = float(values[0]), values if len(set(column)) > 1 else None
                case _ if len(set(column)) == 1:
                    pass
                case tree.Reference(name=name) as scalar:
                    stem = name.removesuffix(column[0])
                    scalar.by_copy = [stem + digits for digits in column]
                case _:
                    raise WrongGuess
        span = Span(self._source, first.start, first.stop)
        passes = tree.Call(":", (tree.Number(0, span), tree.Number(count - 1, span)), span)
        extents = np.array([(piece.start, piece.stop) for piece in shape.pieces])
        return tree.Copies(tree.COPY, passes, (statement,), span, extents)


def _leaves(node: Any) -> Iterator[tree.Number | tree.Reference]:
    if isinstance(node, tree.Number) or (isinstance(node, tree.Reference) and node.subscripts is None):
        yield node
    elif type(node) is tuple:
        for part in node:
            yield from _leaves(part)
    else:
        for field in getattr(node, "__dataclass_fields__", ()):
            yield from _leaves(getattr(node, field))


def span_in_copy(span: Span, copies: tree.Copies, copy: int) -> Span:
    """The part of a later copy that matches this part of the first."""

    def landmarks(start: int, stop: int) -> list[int]:
        parts = _patterns().number.split(_without_comments(span.source[start:stop]))
        return list(itertools.accumulate(map(len, parts), initial=start))

    first, other = (landmarks(*copies.extents[which].tolist()) for which in (0, copy))

    def moved(position: int) -> int:
        nearest = bisect.bisect(first, position) - 1
        return other[nearest] + position - first[nearest]

    return Span(span.source, moved(span.start), moved(span.stop))
