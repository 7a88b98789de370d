"""Ranges such as ``1:n+m``, which JAGS 4 reads as ``(1:n)+m``, and WinBUGS and JAGS 3 as ``1:(n+m)``."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pyjags_lite.errors import Span


class Colon(NamedTuple):
    """The extents in the text of the two operands of ``:``."""

    start: int
    first_stop: int
    last_start: int
    stop: int


class OpenRange(NamedTuple):
    """A loop's range or a subscript in which arithmetic meets a colon, with no brackets to say which comes first."""

    span: Span
    colon: Colon

    @property
    def older_brackets(self) -> list[tuple[int, int]]:
        """The extents that WinBUGS computes before it makes the range."""
        first = [(self.span.start, self.colon.first_stop)] * (self.span.start < self.colon.start)
        return first + [(self.colon.last_start, self.span.stop)] * (self.colon.stop < self.span.stop)

    @property
    def older_spelling(self) -> str:
        return _bracketed(self.span, self.older_brackets)

    @property
    def newer_spelling(self) -> str:
        return _bracketed(self.span, [(self.colon.start, self.colon.stop)])


def read_as_older(ranges: Sequence[OpenRange]) -> str:
    """The model's text with brackets that give these ranges WinBUGS's meaning. Every line keeps its number."""
    source = ranges[0].span.source
    return _bracketed(Span(source, 0, len(source)), [extent for one in ranges for extent in one.older_brackets])


def _bracketed(span: Span, extents: Iterable[tuple[int, int]]) -> str:
    parts, done = [], span.start
    for position, mark in sorted(pair for extent in extents for pair in zip(extent, "()", strict=True)):
        parts += [span.source[done:position], mark]
        done = position
    return "".join([*parts, span.source[done : span.stop]])
