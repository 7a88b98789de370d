"""Data and initial values, as Python users hold them, turned into arrays of numbers."""

import numbers
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pyjags_lite.errors import DataError

RNG_PREFIX = ".RNG."

NUMERAL = re.compile(r"\s*[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?\s*")

# Names the cell at a flat position, for messages.
Locator = Callable[[int], str]


@dataclass
class Values:
    """Named arrays, and what is known about the items that were not plain numbers.

    ``arrays`` are float64, with NaN for missing. An item in ``labels`` has codes from 1 in ``arrays``; it is in
    ``ordered`` if its owner chose the labels' order. An item in ``unusable`` has only an error message, to be
    raised if the model uses it. ``rng`` holds the ``.RNG.`` items as given.
    """

    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    labels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    ordered: set[str] = field(default_factory=set)
    unusable: dict[str, str] = field(default_factory=dict)
    rng: dict[str, object] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [*self.arrays, *self.unusable]

    def add(self, name: str, value: object, what: str = "data", locate: Locator | None = None) -> None:
        """Convert and store one item. ``what`` and ``locate`` say in messages where it came from."""
        if name.startswith(RNG_PREFIX):
            self.rng[name] = value
            return
        if name in self.arrays or name in self.unusable:
            self.refuse(name, f"{what}: there are two items named {name}\nRename or remove one of them.")
            return
        labels: tuple[str, ...] | None
        try:
            if _is_categorical(value):
                array, labels = _encode_categorical(value)
                self.ordered.add(name)
            else:
                array, labels = _encode(name, value, locate)
        except DataError as error:
            self.refuse(name, f"{what}: {error}")
            return
        self.arrays[name] = array
        if labels is not None:
            self.labels[name] = labels

    def refuse(self, name: str, message: str) -> None:
        """Record that ``name`` cannot be used, and why."""
        self.arrays.pop(name, None)
        self.labels.pop(name, None)
        self.ordered.discard(name)
        self.unusable[name] = message


def element_name(name: str, shape: tuple[int, ...], position: int) -> str:
    """``x[2,3]`` for a flat row-major position."""
    subscripts = ",".join(str(index + 1) for index in np.unravel_index(position, shape)) if shape else ""
    return f"{name}[{subscripts}]" if subscripts else name


def _is_categorical(value: object) -> bool:
    return getattr(getattr(value, "dtype", None), "name", None) == "category"


def _encode_categorical(value: Any) -> tuple[np.ndarray, tuple[str, ...]]:
    categorical = sys.modules["pandas"].Categorical(getattr(value, "values", value), dtype=value.dtype)
    codes = np.where(categorical.codes < 0, np.nan, categorical.codes.astype(np.float64) + 1)
    return codes, tuple(str(category) for category in categorical.categories)


def _encode(name: str, value: object, locate: Locator | None) -> tuple[np.ndarray, tuple[str, ...] | None]:
    cells = _as_array(name, value)
    if cells.dtype.kind in "biuf":
        return np.array(cells, dtype=np.float64, order="C"), None
    if cells.dtype.kind in "mM":
        raise DataError(
            f"{name} holds dates or durations",
            cure='Turn them into numbers in a unit of your choice: (t - t.min()) / np.timedelta64(1, "D")',
        )
    locate = locate or (lambda position: element_name(name, cells.shape, position))
    array, labels = _encode_cells(name, cells.ravel().tolist(), locate)
    return array.reshape(cells.shape), labels


def _as_array(name: str, value: Any) -> np.ndarray:
    if isinstance(value, Mapping | set | frozenset):
        raise DataError(
            f"{name} is a {type(value).__name__}, which has no index order", cure="Give a list or an array."
        )
    if hasattr(value, "toarray"):
        value = value.toarray()
    try:
        value = _unmasked(value)
        cells = np.asarray(value)
        if cells.dtype.kind == "O" and cells.size and isinstance(cells.flat[0], list | tuple | np.ndarray):
            value = _unmasked(cells.tolist())  # a column whose cells are rows
            cells = np.asarray(value)
    except ValueError, RecursionError:
        raise DataError(
            f"{name} is not rectangular{_uneven_rows(name, value)}",
            cure="Pad the short rows with None, or give one long vector with a vector of group numbers.",
        ) from None
    # NumPy turns the numbers of a mixed list into strings.
    return np.asarray(value, dtype=object) if cells.dtype.kind in "SU" else cells


def _unmasked(value: Any) -> Any:
    """``value`` with its masked cells as missing, since ``np.asarray`` would expose what lies beneath."""
    if isinstance(value, np.ma.MaskedArray) and value.dtype.kind not in "mMV":
        missing: Any = np.nan if value.dtype.kind in "biuf" else None
        return np.where(np.ma.getmaskarray(value), missing, value.data)
    if isinstance(value, list | tuple):
        if any(issubclass(kind, list | tuple | np.ma.MaskedArray) for kind in set(map(type, value))):
            return [_unmasked(item) for item in value]
    return value


def _uneven_rows(name: str, value: Any) -> str:
    rows = value if isinstance(value, Iterable) else ()
    lengths = [len(row) if isinstance(row, list | tuple) else np.size(row) for row in rows]
    for number, length in enumerate(lengths, 1):
        if length != lengths[0]:
            return f": row 1 of {name} has {lengths[0]} values and row {number} has {length}"
    return ""


def _encode_cells(name: str, cells: Sequence[Any], locate: Locator) -> tuple[np.ndarray, tuple[str, ...] | None]:
    if labels := _plain_labels(cells):
        codes = {label: code for code, label in enumerate(labels, 1)}
        return np.array(list(map(codes.get, cells)), float), labels
    pandas = sys.modules.get("pandas")
    array = np.full(len(cells), np.nan)
    words: dict[int, str] = {}
    for position, cell in enumerate(cells):
        if isinstance(cell, str | bytes):
            if cell.strip():
                words[position] = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
        elif cell is not None and not (pandas and cell is pandas.NA):
            array[position] = _as_number(cell, position, locate)
    if not words:
        return array, None
    _refuse_numbers_among_words(name, words, not np.isnan(array).all(), locate)
    labels = tuple(sorted(set(words.values())))
    codes = {label: code for code, label in enumerate(labels, 1)}
    array[list(words)] = [codes[word] for word in words.values()]
    return array, labels


def _plain_labels(cells: Sequence[Any]) -> tuple[str, ...]:
    """The sorted labels, if the cells are only words and None. Then none needs a look of its own."""
    if not set(map(type, cells)) <= {str, type(None)}:
        return ()
    labels = tuple(sorted(cell for cell in set(cells) if cell and cell.strip()))
    return () if any(map(NUMERAL.fullmatch, labels)) else labels


def _as_number(cell: Any, position: int, locate: Locator) -> float:
    if isinstance(cell, numbers.Number | np.bool_ | np.ndarray) and not isinstance(cell, complex | np.timedelta64):
        try:
            return float(cell)  # type: ignore[arg-type]
        except OverflowError, TypeError, ValueError:
            pass
    shown = "too large" if isinstance(cell, int) else f"{cell!r:.60} (of type {type(cell).__name__})"
    raise DataError(f"{locate(position)} is {shown}", cure="Give real numbers, labels, or None for what is missing.")


def _refuse_numbers_among_words(name: str, words: dict[int, str], has_numbers: bool, locate: Locator) -> None:
    """Keep a column of numbers from being taken for categories because of a typing slip or its type."""
    distinct = set(words.values())
    numerals = {word for word in distinct if NUMERAL.fullmatch(word)}
    if not numerals and not has_numbers:
        return
    strays = [position for position, word in words.items() if word not in numerals]
    if strays and (has_numbers or 2 * len(numerals) >= len(distinct) or 2 * len(strays) <= len(words)):
        raise DataError(
            f"{locate(strays[0])} is {words[strays[0]]!r:.60}, but {name} also holds numbers",
            cure="Correct it, or mark it as missing (NA in a file, None in Python). "
            "If these are labels, give them as a pandas Categorical.",
        )
    # Whole numbers in quotes are often identifiers; fractions are not.
    text = next((position for position, word in words.items() if has_numbers or not word.strip().isdigit()), None)
    if not strays and text is not None:
        raise DataError(
            f"{locate(text)} is the text {words[text]!r:.60}, not a number",
            cure="Convert it, for example with pd.to_numeric. If these are labels, give them as a pandas Categorical.",
        )
