"""Find the header and the rows of a delimited text file, as spreadsheets and R save it."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from pyjags_lite.errors import DataError
from pyjags_lite.formats.columns import MISSING, add_columns
from pyjags_lite.formats.values import NUMERAL, Values
from pyjags_lite.syntax.collector import collector_paused

_DELIMITERS = "\t;,| "  # in order of preference: commas and spaces also occur inside cells
_SAMPLE_ROWS = 200
_NAME = re.compile(r"[A-Za-z][\w.]*")
_SUMMARY = re.compile(r"(grand )?totals?:?|sum|mean|average", re.IGNORECASE)


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def extent(self) -> int:
        """The number of cells up to the last one that is not empty."""
        return max((place for place, cell in enumerate(self.cells, 1) if cell), default=0)


@collector_paused()
def read_table(text: str, path: str) -> Values:
    """A vector for each named column."""
    text = re.sub(r"\Asep=.\n", "\n", text)  # Excel's hint
    delimiter = _delimiter(text, path)
    rows = list(_rows(text, delimiter, path))
    filled = [row for row in rows if any(row.cells)]
    if not filled:
        raise DataError(f"{path} is empty")
    start = _header_position(filled[:_SAMPLE_ROWS])
    header, body = filled[start], filled[start + 1 :]
    if not body:
        raise DataError(f"{path} has no rows below its header, line {header.line}")
    names = _column_names(header, body, delimiter, path)
    if len(names) == 1:
        body = _single_column(rows, body, path)
    _check_rows(body, len(names), header.line, path)
    values = Values()
    columns = zip(names, zip(*(row.cells for row in body), strict=False), strict=False)
    add_columns(values, [column for column in columns if column[0]], [row.line for row in body], delimiter, path)
    return values


def _rows(text: str, delimiter: str, path: str) -> Iterator[_Row]:
    source = io.StringIO(text)
    lines = (line.strip() + "\n" for line in source) if delimiter == " " else source
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=False)
    line = 1
    try:
        for cells in reader:
            if cells and "\n" in cells[-1] and reader.line_num >= text.count("\n") and text.count('"') % 2:
                raise csv.Error("a quote is never closed")
            is_comment = cells and cells[0].startswith("#") and not any(cells[1:]) and cells[0] not in MISSING
            if not is_comment:
                yield _Row(line, list(map(str.strip, cells)))
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{path}, line {line}: {error}", cure='Check that every " has its partner.') from None


def _delimiter(text: str, path: str) -> str:
    """The delimiter that splits the most rows to one width. A comma if none does, for a single column."""

    def agreement(delimiter: str) -> float:
        try:
            rows = itertools.islice((row for row in _rows(text, delimiter, path) if any(row.cells)), _SAMPLE_ROWS)
            widths = [len(row.cells) for row in rows]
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


def _column_names(header: _Row, body: list[_Row], delimiter: str, path: str) -> list[str]:
    """The header's cells, with an empty name for a column of row names."""
    names = header.cells[: header.extent]
    numerals = [name for name in names if NUMERAL.fullmatch(name)]
    if not all(name.isdigit() for name in numerals) or all(name in MISSING or name in numerals for name in names):
        raise DataError(
            f"{path}, line {header.line}: expected the columns' names, but found the value {(numerals or names)[0]!r}",
            cure="Add a first row with the names that the model uses.",
        )
    has_extra_cell = all(len(row.cells) == len(names) + 1 for row in body) and any(row.cells[-1] for row in body)
    if len(header.cells) > len(names) or not has_extra_cell:
        return names
    # R's write.table leaves the row names out of the header. An unquoted decimal comma also makes one cell more.
    first = [row.cells[0] for row in body]
    is_counter = first == [str(number) for number in range(1, len(body) + 1)]
    may_be_decimals = delimiter == "," and any(map(NUMERAL.fullmatch, first))
    if len(names) == 1:
        is_row_names = is_counter and not may_be_decimals
    else:
        is_row_names = is_counter or (len(set(first)) == len(first) and not may_be_decimals)
    if is_row_names:
        return ["", *names]
    raise DataError(
        f"{path}, line {body[0].line}: every row has one cell more than the header on line {header.line}",
        cure="If the first cells are row names, give their column a name. If numbers have decimal commas, use points.",
    )


def _single_column(rows: list[_Row], body: list[_Row], path: str) -> list[_Row]:
    """With one column, an empty line could as well be a missing value as spacing."""
    inside = [row for row in rows if body[0].line <= row.line and (row.line <= body[-1].line or row.cells == [""])]
    for row in inside:
        if not row.cells:
            raise DataError(
                f"{path}, line {row.line}: in a file of one column, an empty line may or may not be a missing value",
                cure="Write NA there, or remove the line.",
            )
    return inside


def _check_rows(body: list[_Row], width: int, header_line: int, path: str) -> None:
    for row in body:
        if len(row.cells) < width or any(row.cells[width:]):
            count = max(row.extent, min(len(row.cells), width))
            raise DataError(
                f"{path}, line {row.line}: the row that starts {row.cells[0]!r:.40} has "
                f"{count} cells, but the header on line {header_line} has {width}",
                cure="Give every row a cell for each column, quote cells that hold the separator, and remove notes.",
            )
    last, above = body[-1], body[:-1]
    label = next((cell for cell in last.cells if cell), "")
    is_total = _SUMMARY.fullmatch(label) and not any(label in row.cells for row in above)
    is_note = above and width > 1 and last.extent == 1 and " " in label and not any(row.extent == 1 for row in above)
    if is_total or (is_note and (last.line > above[-1].line + 1 or ":" in label)):
        raise DataError(
            f"{path}, line {last.line}: the last row, {label!r:.60}, looks like a total or a note, not an observation",
            cure="Remove it. If it is an observation, move it up or change its label.",
        )
