"""Recognise the format of a file of data or initial values, and read it."""

import os
import re
from typing import Any

import numpy as np
lazy import pandas as pd

from pyjags_lite.errors import DataError, warn
from pyjags_lite.formats.disk import FilePath, read_text
from pyjags_lite.formats.jsondata import read_json
from pyjags_lite.formats.rectangular import HEADER, read_rectangular
from pyjags_lite.formats.table import read_table
from pyjags_lite.formats.values import Values
from pyjags_lite.quiet import quietly
lazy from pyjags_lite.formats.rdata import read_r

_PREAMBLE = r"(?:\s++|#.*+|(?s:/\*.*?\*/))*+"
_R_START = re.compile(_PREAMBLE + r"""(?:["'`]?[\w.]+["'`]?\s*(?:<-|=)|(?:list|structure)\s*\(|\Z)""")
_LIST_START = re.compile(r"\n[^\S\n]*list\s*\(")
_TITLE_ABOVE_LIST = re.compile(r"(?:[^\n<=(]*+\n)+?(?=[ \t]*list\s*\()")


def read_data(path: FilePath) -> dict[str, Any]:
    """Read an R dump, a WinBUGS list or table, JSON, CSV or TSV as a dict that ``jags_model`` accepts.

    Numbers come as float arrays with NaN for missing, or as floats; labels as arrays of strings with None for
    missing; and R's factors as pandas Categoricals.
    """
    values = read_values(path)
    for message in values.unusable.values():
        raise DataError(message)
    return {name: _as_users_hold(values, name) for name in values.arrays} | values.rng


def read_values(path: FilePath) -> Values:
    """The values in a file of any of the formats."""
    first, *others = _read(os.fspath(path), as_rows=True)
    if others:
        raise DataError(
            f"{os.fspath(path)} holds {1 + len(others)} lists", cure="Merge them, or give each its own file."
        )
    return first


def read_value_sets(path: FilePath) -> list[Values]:
    """Like ``read_values``, for a file that may hold a ``list(...)`` or a JSON object for each chain."""
    return _read(os.fspath(path), as_rows=False)


@quietly()
def _read(path: str, as_rows: bool) -> list[Values]:
    text = read_text(path)
    suffix = os.path.splitext(path)[1].lower()
    if suffix in (".csv", ".tsv"):
        return [read_table(text, path)]
    if suffix == ".json" or re.match(r"\s*[{\[]", text):
        return read_json(text, path, as_rows)
    if not text or text.isspace():
        warn(f"{path} is empty")  # no error: scripts for JAGS load empty files
    if "list" in text and (title := _TITLE_ABOVE_LIST.match(text)) and not HEADER.search(title[0]):
        text = "\n" * title[0].count("\n") + text[title.end() :]
    if "[" in text and HEADER.search(text):
        return _read_lists_and_tables(text, path)
    if suffix in (".r", ".rdump", ".dump") or (_R_START.match(text) and not text.startswith("sep=")) or "<-" in text:
        return _read_r(text, path)
    return [read_table(text, path)]


def _read_lists_and_tables(text: str, path: str) -> list[Values]:
    """A table joins the list above it or, if there is none, the list below."""
    if not (header := HEADER.search(text)):
        return _read_r(text, path)
    above, below = text[: header.start()], []
    if start := _LIST_START.search(text, header.end()):
        text, rest = text[: start.start()], text[start.start() :]
        below = _read_lists_and_tables("\n" * text.count("\n") + rest, path)  # the padding keeps the line numbers
    if re.search(r"<-|list\s*\(", re.sub("#.*", "", above)):
        sets = _read_r(above, path)
    else:
        sets, below = below[:1] or [Values()], below[1:]
    read_rectangular(text, header.start(), path, sets[-1])
    return sets + below


def _read_r(text: str, path: str) -> list[Values]:
    return read_r(text, path)


def _as_users_hold(values: Values, name: str) -> Any:
    array = values.arrays[name]
    if name not in values.labels:
        return array if array.ndim else float(array)
    codes = np.nan_to_num(array).astype(np.intp)
    labels = np.array([None, *values.labels[name]], dtype=object)[codes]
    if name not in values.ordered:
        return labels

    return pd.Categorical(np.ravel(labels), categories=list(dict.fromkeys(values.labels[name])))
