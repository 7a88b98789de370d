"""JSON: an object of names and values, or a list of such objects."""

import json
import math
import re
from collections import Counter
from typing import Any

from pyjags_lite.errors import DataError
from pyjags_lite.formats.values import Values

# JSON has no such numbers, so R's jsonlite writes them as strings.
_SPELLED_OUT = {"NA": None, "NaN": None, "Inf": math.inf, "-Inf": -math.inf}


def read_json(text: str, path: str, as_rows: bool) -> list[Values]:
    """A list of objects is one table if ``as_rows``, and otherwise a set of values for each object."""
    try:
        document = json.loads(text, object_pairs_hook=_unique)
        if re.search(r'"(NA|NaN|-?Inf)"', text):
            document = _with_numbers(document)
    except json.JSONDecodeError as error:
        found = text[error.pos : error.pos + 20].partition("\n")[0]
        raise DataError(
            f"{path}, line {error.lineno}, column {error.colno}: not valid JSON at {found!r} ({error.msg})",
            cure="JSON has names in double quotes, null for a missing value, no comments and no comma before ] or }.",
        ) from None
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path}: {error}") from None
    objects = document if isinstance(document, list) else [document]
    if not objects or not all(isinstance(item, dict) for item in objects):
        raise DataError(f"{path} holds values without names", cure='Write an object: {"y": [1, 2, 3], "n": 3}')
    if as_rows and isinstance(document, list):
        names = dict.fromkeys(name for row in objects for name in row)
        objects = [{name: [row.get(name) for row in objects] for name in names}]
    sets = [Values() for _ in objects]
    for values, members in zip(sets, objects, strict=True):
        for name, value in members.items():
            values.add(name, value, path)
    return sets


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError(f"there are two items named {Counter(name for name, _ in pairs).most_common(1)[0][0]}")
    return members


def _with_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_numbers(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_numbers(item) for item in value]
    return _SPELLED_OUT.get(value, value)
