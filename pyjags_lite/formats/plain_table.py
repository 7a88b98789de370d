"""Read a table that leaves no doubt with NumPy, which halves the time that a pass over its cells takes.

pandas is not used: its import takes longer than most files, and how it rounds numbers depends on its version.
"""

from __future__ import annotations

import io
import re
from collections.abc import Sequence

import numpy as np

from pyjags_lite.formats.cells import TOTAL, convert
from pyjags_lite.formats.values import NUMERAL, Values

_DOUBTFUL = ',\t\n"#\ufffd'  # in a label: a decimal comma, a stray quote, a comment or another encoding


def read_plain(body: str, names: Sequence[str], first_rows: Sequence[Sequence[str]], delimiter: str) -> Values | None:
    """The named columns of the rows in ``body``, or None if any row or cell needs a closer look."""
    if delimiter not in ",\t" or len(names) == 1 or {len(row) for row in first_rows} != {len(names)}:
        return None
    kinds = [("", float if all(map(_is_number, cells)) else object) for cells in zip(*first_rows, strict=True)]
    table = _load(body, np.dtype(kinds), delimiter)
    if table is None and (table := _load(_with_nan_in_gaps(body, delimiter), np.dtype(kinds), delimiter)) is None:
        return None
    values = Values()
    for name, field in zip(names, table.dtype.names or (), strict=True):
        column = table[field]
        if column.dtype == object:
            cells = list(map(str.strip, column.tolist()))
            if any(map("".join(cells).__contains__, _DOUBTFUL)) or TOTAL.fullmatch(cells[-1]):
                return None
            column = convert(cells)
        if name:
            values.add(name, column)
    if values.unusable:
        return None
    missing = np.isnan(list(values.arrays.values()))
    may_end_in_note = missing[1:, -1].all()
    return None if may_end_in_note or missing.all(axis=0).any() else values


def _load(body: str, row: np.dtype, delimiter: str) -> np.ndarray | None:
    try:
        return np.loadtxt(io.StringIO(body), row, delimiter=delimiter, quotechar='"', comments=None, ndmin=1)
    except ValueError:
        return None


def _is_number(cell: str) -> bool:
    return cell in ("", "NA") or NUMERAL.fullmatch(cell) is not None


def _with_nan_in_gaps(body: str, delimiter: str) -> str:
    # A pattern that begins with one fixed character is found much sooner than one that begins with a choice.
    body = re.sub(f"\n(?:NA)?(?={delimiter})", "\nnan", f"\n{body}\n")
    return re.sub(f"{delimiter}(?:NA)?(?=[{delimiter}\n])", f"{delimiter}nan", body)
