"""Parse data that are written as R expressions. Nothing here or in ``rdata`` runs R code."""

import functools
import re
import warnings
from typing import Any, NamedTuple

import numpy as np
from lark import Lark, Token, UnexpectedInput, UnexpectedToken

from pyjags_lite.errors import DataError, Span
from pyjags_lite.syntax.grammars import load_grammar

_CHUNK = 100_000  # characters, so that the passes over them stay in the processor's cache
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


class RCall(NamedTuple):
    """``function(key = value, ...)``, where a key may be None. A range is a call of ``":"``."""

    function: str
    arguments: list[tuple[str | None, RNode]]
    start_pos: int


type RNode = RCall | Token


class _Builder:
    def start(self, children: list[Any]) -> list[tuple[str | None, RNode]]:
        return [(None, child) if isinstance(child, RCall) else child for child in children]

    def argument(self, children: list[Any]) -> tuple[str | None, RNode]:
        *key, value = children
        return (unquote(key[0]) if key else None), value

    assignment = argument

    def range(self, children: list[Any]) -> RCall:
        return RCall(":", [(None, end) for end in children], children[0].start_pos)

    def call(self, children: list[Any]) -> RCall:
        return RCall(children[0].value, children[1:], children[0].start_pos)


def parse_r(text: str, path: str) -> list[tuple[str | None, RNode]]:
    """The file's assignments, and its bare calls with None for a name."""
    try:
        return _parser().parse(text)  # type: ignore[return-value]
    except UnexpectedInput as error:
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            position, problem = len(text.rstrip()) - 1, "the file ends in the middle of a value"
            cure = "Is a closing bracket missing, or was the file cut short?"
        else:
            position = error.pos_in_stream or 0
            problem = f"did not expect {text[position : position + 20].split()[0]!r}"
            cure = "Entries read name <- value, with commas between numbers. Arithmetic is not carried out."
        raise error_at(text, path, position, problem, cure) from None


def parse_numbers(text: str) -> np.ndarray:
    """The comma-separated numbers, which may be ``NA`` or end in ``L``, or ValueError."""
    chunks, start = [], 0
    while start <= len(text):
        stop = text.find(",", start + _CHUNK)
        stop = len(text) if stop < 0 else stop
        chunks.append(_parse_chunk(text[start:stop].replace("L", " ").replace("NA", "nan")))
        start = stop + 1
    return np.concatenate(chunks)


def _parse_chunk(text: str) -> np.ndarray:
    """NumPy reads long doubles with the C library, three times as fast as it or Python reads doubles."""
    cells = f",{text},0".encode()  # the last cell shows that NumPy read to the end
    with warnings.catch_warnings(action="ignore"):
        wide = np.fromstring(cells[1:], sep=",", dtype=np.longdouble)
    commas = np.flatnonzero(np.frombuffer(cells, dtype=np.uint8) == ord(","))
    if wide.size != commas.size or b",," in cells.translate(None, b" \t\n"):
        raise ValueError("not a list of numbers")
    with np.errstate(all="ignore"):
        numbers = wide.astype(np.float64)
        mirrored = wide + (wide - numbers)
        halfway = (wide != numbers) & (mirrored == mirrored.astype(np.float64))
    for place in np.flatnonzero(halfway):  # the only values that rounding twice can get wrong
        numbers[place] = float(cells[commas[place] + 1 : commas[place + 1]])
    return numbers[:-1]


def error_at(text: str, path: str, position: int, problem: str, cure: str = "") -> DataError:
    """An error that shows the place. Its ``line`` stays None, since that is for lines of the model."""
    span = Span(text, position, position + 1)
    return DataError(f"{path}, line {span.line}: {problem}\n{span.excerpt()}", cure=cure)


def unquote(token: Token) -> str:
    if token.type != "STRING":
        return token.value
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token.value[1:-1])


@functools.cache
def _parser() -> Lark:
    return load_grammar("rdata", transformer=_Builder())
