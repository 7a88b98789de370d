"""Whatever is passed as ``data=`` or as one chain's ``inits=``, turned into ``Values``."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from pyjags_lite.errors import DataError
from pyjags_lite.formats.files import read_values
from pyjags_lite.formats.merging import merged
from pyjags_lite.formats.values import Values
from pyjags_lite.quiet import quietly


@quietly()
def as_values(data: object, what: str = "data") -> Values:
    """Convert None, a mapping, a DataFrame, a file's path, or a list of those with a path. The arrays are copies."""
    if isinstance(data, Values):
        return data
    if isinstance(data, str | os.PathLike):
        return read_values(data)
    if isinstance(data, list | tuple) and any(isinstance(part, str | os.PathLike) for part in data):
        titles = [str(part) if isinstance(part, str | os.PathLike) else f"{what}[{i}]" for i, part in enumerate(data)]
        return merged(zip(titles, [as_values(part, what) for part in data], strict=True), {})
    values = Values()
    for name, value in _items(data, what):
        values.add(str(name), value, what)
    return values


def _items(data: Any, what: str) -> Iterable[tuple[object, object]]:
    if data is None:
        return ()
    if hasattr(data, "items"):
        return data.items()
    columns = data.dtype.names if isinstance(data, np.ndarray) else getattr(data, "columns", None)
    if columns is None:
        raise DataError(
            f"{what} must be a mapping, a DataFrame or a file's path, not {type(data).__name__}",
            cure='Give each item the name that the model uses: {"y": y, "n": len(y)}',
        )
    return ((name, data[name]) for name in columns)
