"""WinBUGS's rectangular format: a header such as ``x[] Y[,1] Y[,2]``, rows of numbers, and ``END``."""

from __future__ import annotations

import math
import re
from collections import defaultdict

import numpy as np

from pyjags_lite.errors import DataError
from pyjags_lite.formats.values import Values

_COLUMN = re.compile(r"([A-Za-z][\w.]*)[ \t]*\[[ \t]*((?:,[ \t]*\d{1,9}[ \t]*)*)\]")
HEADER = re.compile(rf"^[^\S\n]*(?:{_COLUMN.pattern}[^\S\n]*)+(?:#.*)?$", re.MULTILINE)

_Column = tuple[str, tuple[int, ...]]


def read_rectangular(text: str, start: int, path: str, values: Values) -> None:
    """Add the tables that begin at ``text[start]`` to ``values``."""
    tables: list[tuple[list[_Column], list[float]]] = []
    is_open = False
    for number, line in enumerate(text[start:].split("\n"), text.count("\n", 0, start) + 1):
        line = line.partition("#")[0].strip()
        if "[" in line and HEADER.match(line):
            if not is_open or tables[-1][1]:  # otherwise a long header goes on over another line
                tables.append(([], []))
            is_open = True
            tables[-1][0].extend((name, tuple(map(int, rest.split(",")[1:]))) for name, rest in _COLUMN.findall(line))
        elif line.upper() == "END":
            is_open = False
        elif line:
            if not is_open:
                raise DataError(f"{path}, line {number}: {line!r:.60} comes after END", cure="Remove it.")
            tables[-1][1].extend(_row(line, len(tables[-1][0]), len(tables[-1][1]), f"{path}, line {number}"))
    variables: dict[str, dict[tuple[int, ...], np.ndarray]] = defaultdict(dict)
    for header, numbers in tables:
        if len(numbers) % len(header):
            raise DataError(f"{path}: the last row has {len(numbers) % len(header)} of its {len(header)} values")
        for (name, subscripts), column in zip(header, np.reshape(numbers, (-1, len(header))).T, strict=True):
            if variables[name].setdefault(subscripts, column) is not column:
                raise DataError(f"{path}: the header has {_written(name, subscripts)} twice")
    for name, columns in variables.items():
        values.add(name, _assemble(name, columns, path), path)


def _row(line: str, width: int, n_read: int, where: str) -> list[float]:
    """A line's numbers. A row may go on over several lines, but the next must start on a line of its own."""
    words = line.split()
    if n_read % width + len(words) > width:
        raise DataError(
            f"{where}: this row, or the one above, does not have the header's {width} values",
            cure="Write NA for each missing value.",
        )
    numbers = []
    for word in words:
        try:
            numbers.append(math.nan if word == "NA" else float(word))
        except ValueError:
            raise DataError(f"{where}: {word!r:.60} is not a number", cure="Write a number, or NA.") from None
    return numbers


def _assemble(name: str, columns: dict[tuple[int, ...], np.ndarray], path: str) -> np.ndarray:
    if len({(len(subscripts), column.size) for subscripts, column in columns.items()}) > 1:
        raise DataError(f"{path}: the columns of {name} differ in length or in their number of subscripts")
    shape = tuple(max(sizes) for sizes in zip(*columns, strict=True))
    if any(0 in subscripts for subscripts in columns) or math.prod(shape) != len(columns):
        last = _written(name, shape)
        raise DataError(
            f"{path}: the header must have every column from subscript 1 to {last}", cure="Fill gaps with NA."
        )
    return np.stack([columns[subscripts] for subscripts in sorted(columns)], axis=-1).reshape(
        (len(next(iter(columns.values()))), *shape)
    )


def _written(name: str, subscripts: tuple[int, ...]) -> str:
    return f"{name}[{''.join(f',{subscript}' for subscript in subscripts)}]"
