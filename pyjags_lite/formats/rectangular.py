"""WinBUGS's rectangular format: a header such as ``x[] Y[,1] Y[,2]``, rows of numbers, and ``END``."""

import contextlib
import io
import math
import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from pyjags_lite.errors import DataError
from pyjags_lite.formats.values import Values

_COLUMN = re.compile(r"([A-Za-z][\w.]*)[ \t]*\[[ \t]*((?:,[ \t]*\d{1,9}[ \t]*)*)\]")
HEADER = re.compile(rf"^[^\S\n]*(?:{_COLUMN.pattern}[^\S\n]*)+(?:#.*)?$", re.MULTILINE)
_HEADER_OR_END = re.compile(rf"\n(?:{HEADER.pattern}|[^\S\n]*(?P<end>(?i:END))[^\S\n]*$)", re.MULTILINE)

_Column = tuple[str, tuple[int, ...]]


def read_rectangular(text: str, start: int, path: str, values: Values) -> None:
    """Add the tables that begin at ``text[start]`` to ``values``."""
    variables: dict[str, dict[tuple[int, ...], np.ndarray]] = defaultdict(dict)
    for header, first_line, rows in _tables(re.sub("#.*", "", text[start:]), text.count("\n", 0, start) + 1, path):
        for (name, subscripts), column in zip(header, _numbers(rows, len(header), first_line, path).T, strict=True):
            if variables[name].setdefault(subscripts, column) is not column:
                raise DataError(f"{path}: the header has {_written(name, subscripts)} twice")
    for name, columns in variables.items():
        values.add(name, _assemble(name, columns, path), path)


def _tables(text: str, line: int, path: str) -> Iterator[tuple[list[_Column], int, str]]:
    """Each table's header, the number of the header's last line, and the text from the end of that line."""
    header: list[_Column] = []
    text = f"\n{text}"  # a search for a line break is quicker than one for the start of a line
    marks = list(_HEADER_OR_END.finditer(text))
    for mark, following in zip(marks, [*marks[1:], None], strict=True):
        below = text[mark.end() : following.start() if following else None]
        if not mark["end"]:
            header += [(name, tuple(map(int, rest.split(",")[1:]))) for name, rest in _COLUMN.findall(mark[0])]
            if below.strip() or not following or following["end"]:  # or else a long header goes on
                yield header, line, below
                header = []
        elif stray := re.search(r"\S.*", below):
            line += below.count("\n", 0, stray.start())
            raise DataError(f"{path}, line {line}: {stray[0].strip()!r:.60} comes after END", cure="Remove it.")
        line += below.count("\n") + 1


def _numbers(text: str, width: int, first_line: int, path: str) -> np.ndarray:
    """(row, column). A row may go on over several lines, but the next must start on a line of its own."""
    with contextlib.suppress(ValueError):  # NumPy is quicker, but takes only a row a line, and names no culprit
        sized = f"{'0 ' * width}\n{text.replace('NA', 'nan')}"  # an extra first row sets the width
        return np.loadtxt(io.StringIO(sized), comments=None, ndmin=2)[1:]
    numbers: list[float] = []
    for number, line in enumerate(text.split("\n"), first_line):
        numbers += _row(line, width, len(numbers), f"{path}, line {number}")
    if len(numbers) % width:
        raise DataError(f"{path}: the last row has {len(numbers) % width} of its {width} values")
    return np.reshape(numbers, (-1, width))


def _row(line: str, width: int, n_read: int, where: str) -> list[float]:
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
