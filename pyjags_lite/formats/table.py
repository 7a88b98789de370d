"""Find the header and the rows of a delimited text file, as spreadsheets and R save it."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pyjags_lite.errors import DataError
from pyjags_lite.formats.cells import MISSING, add_columns
from pyjags_lite.formats.values import NUMERAL, Values
from pyjags_lite.syntax.collector import collector_paused

_DELIMITERS = "\t;,| "  # in order of preference: commas and spaces also occur inside cells
_MAY_PAD = ' \t\v\f"'  # a quoted cell may end in a line break
_SAMPLE_ROWS = 200
_NAME = re.compile(r"[A-Za-z][\w.]*(?:\[, *\d+\])?")
_TOTAL = re.compile(r"(grand )?totals?:?|sum|mean|average", re.IGNORECASE)
_BARE_SUBSCRIPT = re.compile(r"(?<![^,\n]) *([A-Za-z][\w.]*\[, *\d+\]) *(?=[,\n])")  # y[,1], typed without quotes


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def extent(self) -> int:
        """The number of cells up to the last one that is not empty."""
        return max((place for place, cell in enumerate(self.cells, 1) if cell), default=0)


@dataclass
class _Rows:
    """Parallel lists, so that a pass over a long table runs inside ``map`` or ``zip``."""

    lines: Sequence[int]
    cells: list[list[str]]

    def __len__(self) -> int:
        return len(self.lines)

    def __iter__(self) -> Iterator[_Row]:
        return map(_Row, self.lines, self.cells, strict=False)

    def row(self, place: int) -> _Row:
        return _Row(self.lines[place], self.cells[place])

    def after(self, place: int) -> _Rows:
        return _Rows(self.lines[place + 1 :], self.cells[place + 1 :])

    def where(self, marks: Iterable[object]) -> _Rows:
        marks = list(marks)
        return _Rows(list(itertools.compress(self.lines, marks)), list(itertools.compress(self.cells, marks)))

    def filled(self) -> _Rows:
        return self if all(map(any, self.cells)) else self.where(map(any, self.cells))


@collector_paused()
def read_table(text: str, path: str) -> Values:
    """A vector for each named column."""
    text = re.sub(r"\Asep=.\n", "\n", text)  # Excel's hint
    if "[," in text:
        text = _BARE_SUBSCRIPT.sub(r'"\1"', text)
    delimiter = _delimiter(text, path)
    if not (sample := _rows(text, delimiter, path, _SAMPLE_ROWS).filled()):
        raise DataError(f"{path} is empty")
    start = _header_position(list(sample))
    header = sample.row(start)
    rows = _rows(text, delimiter, path)
    if not (body := rows.filled().after(start)):
        raise DataError(f"{path} has no rows below its header, line {header.line}")
    names = _with_row_names(_column_names(header, path), header, body, delimiter, path)
    if len(names) == 1:
        body = _single_column(rows, body, path)
    _check_widths(body, len(names), header.line, path)
    _check_last_row(body, len(names), path)
    columns = [(name, [cells[place] for cells in body.cells]) for place, name in enumerate(names) if name]
    add_columns(values := Values(), columns, body.lines, delimiter, path)
    return values


def _rows(text: str, delimiter: str, path: str, most: int | None = None) -> _Rows:
    """All but the comments, or those up to the ``most``-th that is not empty."""
    source = io.StringIO(text)
    lines = (line.strip() + "\n" for line in source) if delimiter == " " else source
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=False)
    starts, records, n_filled = [1], [], 0
    try:
        for cells in reader:
            if cells and "\n" in cells[-1] and reader.line_num >= text.count("\n") and text.count('"') % 2:
                raise csv.Error("a quote is never closed")
            records.append(cells)
            starts.append(reader.line_num + 1)
            if most and (n_filled := n_filled + (any(map(str.strip, cells)) and not _is_comment(cells))) == most:
                break
    except csv.Error as error:
        raise DataError(f"{path}, line {starts[-1]}: {error}", cure='Check that every " has its partner.') from None
    rows = _Rows(starts[:-1], records)
    if "#" in text:
        rows = rows.where(not _is_comment(cells) for cells in records)
    if not text.isascii() or any(mark in text for mark in _MAY_PAD if mark != delimiter):
        rows.cells = [list(map(str.strip, cells)) for cells in rows.cells]
    return rows


def _is_comment(cells: list[str]) -> bool:
    return bool(cells) and cells[0].startswith("#") and not any(cells[1:]) and cells[0] not in MISSING


def _delimiter(text: str, path: str) -> str:
    """The delimiter that splits the most rows to one width. A comma if none does, for a single column."""

    def agreement(delimiter: str) -> float:
        try:
            widths = list(map(len, _rows(text, delimiter, path, _SAMPLE_ROWS).filled().cells))
        except DataError:
            return 0
        return max(Counter(width for width in widths if width > 1).values(), default=0) / max(len(widths), 1)

    may_be_spaces = '" "' in text or not path.lower().endswith((".csv", ".tsv"))
    for delimiter in _DELIMITERS:
        if delimiter in text and (delimiter != " " or may_be_spaces) and agreement(delimiter) > 0.5:
            return delimiter
    return max(_DELIMITERS[:3][::-1], key=agreement)


def _header_position(rows: list[_Row]) -> int:
    """Skip titles and notes: rows that are narrower than the table, or less like names than a row just below."""
    width = Counter(row.extent for row in reversed(rows)).most_common(1)[0][0]
    first = next(place for place, row in enumerate(rows) if row.extent >= width)
    first_data = next((place for place in range(first, len(rows)) if _has_values(rows[place])), first)
    if first_data > first:
        candidates = [place for place in range(first, first_data) if rows[place].extent >= rows[first].extent]
        return max(candidates, key=lambda place: _count_names(rows[place]))
    # A note such as "Exported,2024" can be as wide as a narrow table, whose header then follows a gap.
    for place in range(first + 1, min(first + 5, len(rows) - 1)):
        if rows[place].line > rows[place - 1].line + 1 and _heads_numbers(rows[place], rows[place + 1]):
            return place
    if first and not _has_values(rows[first - 1]) and len(rows[first - 1].cells) == rows[first - 1].extent == width - 1:
        return first - 1
    return first


def _has_values(row: _Row) -> bool:
    return any(cell == "NA" or NUMERAL.fullmatch(cell) for cell in row.cells)


def _heads_numbers(row: _Row, below: _Row) -> bool:
    return not _has_values(row) and _count_names(row) >= below.extent > 1 and _has_values(below)


def _count_names(row: _Row) -> int:
    return sum(_NAME.fullmatch(cell) is not None for cell in row.cells)


def _column_names(header: _Row, path: str) -> list[str]:
    names = header.cells[: header.extent]
    numerals = [name for name in names if NUMERAL.fullmatch(name)]
    if not all(name.isdigit() for name in numerals) or all(name in MISSING or name in numerals for name in names):
        raise DataError(
            f"{path}, line {header.line}: expected the columns' names, but found the value {(numerals or names)[0]!r}",
            cure="Add a first row with the names that the model uses.",
        )
    return names


def _with_row_names(names: list[str], header: _Row, body: _Rows, delimiter: str, path: str) -> list[str]:
    """The names, after an empty one if the rows begin with names that the header leaves out."""
    has_extra_cell = all(len(row) == len(names) + 1 for row in body.cells) and any(row[-1] for row in body.cells)
    if len(header.cells) > len(names) or not has_extra_cell:
        return names
    # R's write.table leaves the row names out of the header. An unquoted decimal comma also makes one cell more.
    first = [cells[0] for cells in body.cells]
    is_counter = first == [str(number) for number in range(1, len(body) + 1)]
    may_be_decimals = delimiter == "," and any(map(NUMERAL.fullmatch, first))
    if len(names) == 1:
        is_row_names = is_counter and not may_be_decimals
    else:
        is_row_names = is_counter or (len(set(first)) == len(first) and not may_be_decimals)
    if is_row_names:
        return ["", *names]
    raise DataError(
        f"{path}, line {body.lines[0]}: every row has one cell more than the header on line {header.line}",
        cure="If the first cells are row names, give their column a name. If numbers have decimal commas, use points.",
    )


def _single_column(rows: _Rows, body: _Rows, path: str) -> _Rows:
    """With one column, an empty line could as well be a missing value as spacing."""
    first, last = body.lines[0], body.lines[-1]
    pairs = zip(rows.lines, rows.cells, strict=True)
    inside = rows.where(first <= line and (line <= last or cells == [""]) for line, cells in pairs)
    if [] in inside.cells:
        raise DataError(
            f"{path}, line {inside.lines[inside.cells.index([])]}: "
            "in a file of one column, an empty line may or may not be a missing value",
            cure="Write NA there, or remove the line.",
        )
    return inside


def _check_widths(body: _Rows, width: int, header_line: int, path: str) -> None:
    for row in body if set(map(len, body.cells)) != {width} else ():
        if len(row.cells) < width or any(row.cells[width:]):
            count = max(row.extent, min(len(row.cells), width))
            raise DataError(
                f"{path}, line {row.line}: the row that starts {row.cells[0]!r:.40} has "
                f"{count} cells, but the header on line {header_line} has {width}",
                cure="Give every row a cell for each column, quote cells that hold the separator, and remove notes.",
            )


def _check_last_row(body: _Rows, width: int, path: str) -> None:
    last, above = body.row(-1), _Rows(body.lines[:-1], body.cells[:-1])
    label = next((cell for cell in last.cells if cell), "")
    is_total = _TOTAL.fullmatch(label) and not any(label in cells for cells in above.cells)
    is_note = above and width > 1 and last.extent == 1 and " " in label and not any(row.extent == 1 for row in above)
    if is_total or (is_note and (last.line > above.lines[-1] + 1 or ":" in label)):
        raise DataError(
            f"{path}, line {last.line}: the last row, {label!r:.60}, looks like a total or a note, not an observation",
            cure="Remove it. If it is an observation, move it up or change its label.",
        )
