"""Build the syntax tree as the parser reduces each rule of ``bugs.lark``."""

import functools
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any, NamedTuple

from lark import Lark

from pyjags_lite.errors import ParseError, Span
from pyjags_lite.syntax import tree
from pyjags_lite.syntax.grammars import load_grammar
from pyjags_lite.syntax.ranges import Colon, OpenRange

MAX_DEPTH = 100

# One parser serves every thread, so the text that spans refer to cannot live on the builder.
SOURCE: ContextVar[str] = ContextVar("source")
OPEN_RANGES: ContextVar[list[OpenRange]] = ContextVar("open_ranges")


class _Piece(NamedTuple):
    """A built node, with its extent (enclosing brackets included) and the depth of the tree below it."""

    node: Any
    start_pos: int
    end_pos: int
    depth: int
    colon: Colon | None = None  # of a range that is the piece, or an operand of its arithmetic, and has no brackets


_BLANK = _Piece(None, 0, 0, 0)
_Children = list[Any]  # tokens and pieces, in the rule's order


def too_deep(span: Span) -> ParseError:
    return ParseError(
        f"brackets, loops and operations are nested more than {MAX_DEPTH} deep",
        span,
        "Give part of the expression a name of its own, as in part <- ..., and use that name here.",
    )


def _span(first: Any, last: Any) -> Span:
    return Span(SOURCE.get(), first.start_pos, last.end_pos)


def _pieces(children: _Children) -> list[_Piece]:
    return [child for child in children if type(child) is _Piece]


def _nodes(pieces: Iterable[_Piece]) -> tuple[Any, ...]:
    return tuple([piece.node for piece in pieces])


def _above(node: Any, parts: Iterable[_Piece], colon: Colon | None = None) -> _Piece:
    depth = 1 + max([part.depth for part in parts], default=0)
    if depth > MAX_DEPTH:
        raise too_deep(node.span)
    return _Piece(node, node.span.start, node.span.stop, depth, colon)


def _noting_range(piece: _Piece) -> _Piece:
    """For a loop's range or a subscript, the only places where WinBUGS has ranges."""
    if piece.colon and type(piece.node) is tree.Chain:
        OPEN_RANGES.get().append(OpenRange(piece.node.span, piece.colon))
    return piece


def _sequence(children: _Children) -> _Piece:
    """The nodes between a pair of brackets, as a tuple."""
    parts = _pieces(children)
    depth = max([part.depth for part in parts], default=0)
    return _Piece(_nodes(parts), children[0].start_pos, children[-1].end_pos, depth)


class TreeBuilder:
    """A method for each rule of the grammar."""

    def start(self, children: _Children) -> tree.ModelFile:
        declarations, data, model = children
        return tree.ModelFile(
            declarations, data, model, open_ranges=tuple(sorted(OPEN_RANGES.get(), key=lambda one: one.colon))
        )

    def declarations(self, children: _Children) -> tuple[tree.Reference, ...]:
        return _nodes(_pieces(children))

    def model_block(self, children: _Children) -> tuple[tree.Statement, ...]:
        return _pieces(children)[0].node if children else ()

    data_block = model_block

    def block(self, children: _Children) -> _Piece:
        return _sequence(children)

    subscripts = block

    def stochastic(self, children: _Children) -> _Piece:
        target, _, distribution, *bounds = children
        span = _span(target, children[-1])
        node = tree.Stochastic(target.node, distribution.node, bounds[0].node if bounds else None, span)
        return _above(node, _pieces(children))

    def deterministic(self, children: _Children) -> _Piece:
        target, _, value = children
        return _above(tree.Deterministic(target.node, None, value.node, _span(target, value)), (target, value))

    def linked(self, children: _Children) -> _Piece:
        link, _, target, _, _, value = children
        return _above(tree.Deterministic(target.node, link.value, value.node, _span(link, value)), (target, value))

    def loop(self, children: _Children) -> _Piece:
        keyword, _, counter, _, values, closing, body = children
        _noting_range(values)
        return _above(tree.Loop(counter.value, values.node, body.node, _span(keyword, closing)), (values, body))

    def bounds(self, children: _Children) -> _Piece:
        kind, _, lower, _, upper, closing = children
        return _above(tree.Bounds(kind.value, lower.node, upper.node, _span(kind, closing)), (lower, upper))

    def binary(self, children: _Children) -> _Piece:
        left, operator, right = children
        name = "^" if operator.value == "**" else operator.value
        colon = Colon(left.start_pos, left.end_pos, right.start_pos, right.end_pos) if name == ":" else None
        return _above(tree.Call(name, (left.node, right.node), _span(left, right)), (left, right), colon)

    def unary(self, children: _Children) -> _Piece:
        operator, operand = children
        if operator.value == "+":
            return operand._replace(start_pos=operator.start_pos)
        return _above(tree.Call(operator.value, (operand.node,), _span(operator, operand)), (operand,))

    def chain(self, children: _Children) -> _Piece:
        operands = children[::2]
        operators = tuple([operator.value for operator in children[1::2]])
        colons = [operand.colon for operand in operands if operand.colon]
        node = tree.Chain(_nodes(operands), operators, _span(children[0], children[-1]))
        return _above(node, operands, colons[0] if len(colons) == 1 else None)

    def subscripted(self, children: _Children) -> _Piece:
        call, subscripts = children
        return _above(tree.Subscripted(call.node, subscripts.node, _span(call, subscripts)), children)

    def number(self, children: _Children) -> _Piece:
        (digits,) = children
        return _Piece(tree.Number(float(digits), _span(digits, digits)), digits.start_pos, digits.end_pos, 0)

    def bracketed(self, children: _Children) -> _Piece:
        opening, inner, closing = children
        return _Piece(inner.node, opening.start_pos, closing.end_pos, inner.depth)

    def reference(self, children: _Children) -> _Piece:
        name, last = children[0], children[-1]
        if last is name:
            return _Piece(tree.Reference(name.value, None, _span(name, name)), name.start_pos, name.end_pos, 0)
        return _above(tree.Reference(name.value, last.node, _span(name, last)), (last,))

    declaration = reference

    def call(self, children: _Children) -> _Piece:
        arguments = _pieces(children)
        return _above(tree.Call(children[0].value, _nodes(arguments), _span(children[0], children[-1])), arguments)

    distribution = call

    def blank_or_expression(self, children: _Children) -> _Piece:
        return _noting_range(children[0]) if children else _BLANK


@functools.cache
def model_parser() -> Lark:
    return load_grammar("bugs", transformer=TreeBuilder(), keep_all_tokens=True)
