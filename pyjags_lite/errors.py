"""The errors that a model, its data or a file can cause, and where in the text they point."""

import contextlib
import difflib
import os
import sys
import traceback
import warnings
from collections.abc import Collection, Iterable
from typing import NamedTuple

_EXCERPT_WIDTH, _MOST_LISTED = 100, 12
_INTERNAL = os.path.dirname(__file__) + os.sep, contextlib.__file__


class Span(NamedTuple):
    """The characters ``source[start:stop]``."""

    source: str
    start: int
    stop: int

    @property
    def text(self) -> str:
        return self.source[self.start : self.stop]

    @property
    def line(self) -> int:
        return self.source.count("\n", 0, self.start) + 1

    def excerpt(self) -> str:
        """The span's first line, with carets under the span."""
        first = self.source.rfind("\n", 0, self.start) + 1
        first = max(first, self.start - _EXCERPT_WIDTH // 2) if self.start - first > _EXCERPT_WIDTH - 20 else first
        shown = self.source[first : first + _EXCERPT_WIDTH].split("\n")[0].rstrip()
        shown = "".join(letter if letter.isprintable() else " " for letter in shown)
        column = self.start - first
        carets = "^" * max(1, min(self.stop - self.start, len(shown) - column))
        number = str(self.line)
        return f"  {number} | {shown}\n  {' ' * len(number)} | {' ' * column}{carets}"

    def __repr__(self) -> str:
        return f"Span({self.text!r})"


class JagsError(Exception):
    """The base of every error that a model, its data or a file can cause.

    ``line`` is the line of the model text, or None.
    """

    def __init__(self, problem: str, span: Span | None = None, cure: str = "") -> None:
        self.line = span.line if span else None
        parts = [f"line {span.line}: {problem}", span.excerpt()] if span else [problem]
        super().__init__("\n".join([*parts, cure] if cure else parts))

    def _render_traceback_(self) -> list[str]:
        """What IPython shows: the caller's frames and the message, without the many frames of this package."""
        frames = traceback.extract_tb(self.__traceback__)
        theirs = [frame for frame in frames[1:] if not frame.filename.startswith(_INTERNAL)]  # the first is IPython's
        return [*"".join(traceback.format_list(theirs)).splitlines(), f"{type(self).__name__}: {self}"]


class ParseError(JagsError):
    """The text is not in the language."""


class Overrun(NamedTuple):
    """A fixed subscript outside its array. ``needed`` is the extent along ``axis`` that would hold it."""

    name: str
    axis: int
    needed: int
    subscript: Span


class ModelError(JagsError):
    """The model does not make sense with these data."""

    overrun: Overrun | None = None  # if that is the cause


class DataError(JagsError):
    """Data, initial values or a file cannot be used."""


class JagsWarning(UserWarning):
    """The run goes on, but not quite as asked."""


def warn(message: str) -> None:
    """Issue a ``JagsWarning`` that points at the caller's own line, however deep in the package it arises."""
    frames = [frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe())]
    level = next((level for level, file in enumerate(frames, 1) if not file.startswith(_INTERNAL)), 1)
    warnings.warn(message, JagsWarning, level)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing."""
    by_lower_case = {candidate.lower(): candidate for candidate in sorted(known) if candidate != name}
    close = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.7)
    return f"Did you mean {by_lower_case[close[0]]}? " if close else ""


def listed(names: Collection[str]) -> str:
    """The names with commas between them, cut short if there are many."""
    rest = len(names) - _MOST_LISTED
    return ", ".join(list(names)[:_MOST_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")
