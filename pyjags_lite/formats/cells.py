"""Turn the text in a table's columns into numbers or labels."""

import contextlib
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from pyjags_lite.formats.values import NUMERAL, Values

MISSING = frozenset({"", "NA", "NaN", "nan", "#N/A", "<NA>"})

_BOOLEANS = {"true": 1.0, "false": 0.0}
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

_Column = tuple[str, Sequence[str]]


def add_columns(values: Values, columns: Sequence[_Column], lines: Sequence[int], delimiter: str, path: str) -> None:
    """Add each column, or the reason why it cannot be used. ``lines`` are the rows' line numbers."""
    marks = {mark for mark in ".," if any(_proves_decimal(mark, cells) for _, cells in columns)}
    for name, cells in columns:
        if problem := _undecodable(cells) or _unclear_mark(cells, marks, delimiter):
            row, reason = problem
            values.refuse(name, f"{path}: line {lines[row]}, column {name} is {cells[row]!r:.60}, {reason}")
        else:
            values.add(name, _convert(cells), path, partial(_place, name, lines))


def _place(name: str, lines: Sequence[int], row: int) -> str:
    return f"line {lines[row]}, column {name}"


def _holding(character: str, cells: Sequence[str]) -> Iterator[tuple[int, str]]:
    """The rows and cells that hold a character. Most columns have none, which one search shows."""
    if character in "".join(cells):
        yield from ((row, cell) for row, cell in enumerate(cells) if character in cell)


def _with_mark(mark: str, cells: Sequence[str]) -> list[int]:
    return [row for row, cell in _holding(mark, cells) if NUMERAL.fullmatch(cell)]


def _proves_decimal(mark: str, cells: Sequence[str]) -> bool:
    return any(NUMERAL.fullmatch(cell) and not _MAY_BE_THOUSANDS.fullmatch(cell) for _, cell in _holding(mark, cells))


def _undecodable(cells: Sequence[str]) -> tuple[int, str] | None:
    """Labels that lost a letter could merge with one another."""
    reason = 'which is not UTF-8 text\nSave the file as "CSV UTF-8".'
    return next(((row, reason) for row, _ in _holding("\ufffd", cells)), None)


def _unclear_mark(cells: Sequence[str], marks: set[str], delimiter: str) -> tuple[int, str] | None:
    """The first number whose point or comma could be either a decimal mark or a thousands separator."""
    commas = _with_mark(",", cells)
    if not commas and "," not in marks and (delimiter != ";" or marks):
        return None
    points = _with_mark(".", cells)
    cure = "Write numbers with a decimal point and no thousands separator, in a file separated by commas."
    if commas and points:
        return min(commas, points, key=len)[0], f"but the column has both decimal points and commas\n{cure}"
    mark, rows = (",", commas) if commas else (".", points)
    if rows and marks != {mark} and not _proves_decimal(mark, cells):
        if not (mark == "," and delimiter == ";" and not marks and len(rows) == sum(c not in MISSING for c in cells)):
            return rows[0], f"where {mark!r} could mark either decimals or thousands\n{cure}"
    return None


def _convert(cells: Sequence[str]) -> np.ndarray:
    """Floats if every cell is a number. Otherwise objects, for ``Values`` to take as labels or to refuse."""
    if all(cell in MISSING or cell.lower() in _BOOLEANS for cell in cells):
        return np.array([_BOOLEANS.get(cell.lower(), math.nan) for cell in cells])
    text = "".join(cells)
    if "_" not in text:  # Python alone reads 1_2 as twelve
        with contextlib.suppress(ValueError):
            return np.array(cells, float)
        numerals: Iterable[str] = ("nan" if cell in MISSING else cell for cell in cells)  # lazy: a label ends it
        if "," in text or "\N{MINUS SIGN}" in text:
            numerals = (cell.replace(",", ".").replace("\N{MINUS SIGN}", "-") for cell in numerals)
        with contextlib.suppress(ValueError):
            return np.fromiter(map(float, numerals), float)
    if "\N{MINUS SIGN}" in text:
        cells = [cell.replace("\N{MINUS SIGN}", "-") for cell in cells]
    return np.array([None if cell in MISSING else cell for cell in cells], dtype=object)
