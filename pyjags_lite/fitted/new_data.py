"""New data for a prediction, read against the fitted data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyjags_lite.errors import DataError, did_you_mean, listed
from pyjags_lite.formats import Values, as_values
from pyjags_lite.graph.labels import Coding
from pyjags_lite.graph.stacking import stack_as_fitted
from pyjags_lite.graph.statements import Nested, names_in

_TRUTHS = {"False": 0.0, "True": 1.0}  # booleans in data become these numbers


def changes(data: Any, coding: Coding, relations: Sequence[Nested]) -> dict[str, np.ndarray]:
    """The arrays that the model uses and that differ from the fitted ones, with labels in the fitted coding.

    New labels get the codes after the fitted ones, and the same in all columns that share a coding.
    """
    values = stack_as_fitted(relations, coding.arrays, as_values(data, "new data"))
    known = names_in(relations)
    given = values.names
    lacking = (known & set(coding.arrays)) - set(given)
    for name in given:
        hint = "" if name in known or name in coding.arrays else did_you_mean(name, lacking)
        if (hint and len(name) > 3) or known.isdisjoint(given):
            cure = f"{hint}Its data are {listed(sorted(known & set(coding.arrays)))}."
            raise DataError(f"the new data have {name}, which the model does not use", cure=cure)
    changed = {}
    codings = {labels: list(labels) for labels in coding.columns.values()}
    for name in sorted(known.intersection(given)):
        if name in values.unusable:
            raise DataError(values.unusable[name])
        array, fitted = values.arrays[name], coding.arrays.get(name)
        if name in coding.columns or name in values.labels:
            array = _coded(name, values, codings.get(coding.columns.get(name, ())))
        if not array.size:
            raise DataError(f"the new {name} has no rows", cure="Give at least one.")
        if fitted is None or not np.array_equal(np.atleast_1d(array), np.atleast_1d(fitted), equal_nan=True):
            changed[name] = np.atleast_1d(array)
    return changed


def _meaning(label: str) -> str | float:
    """What a label stands for, so that 2, 2.0 and "02" are one."""
    try:
        return number if np.isfinite(number := float(_TRUTHS.get(label, label))) else label
    except ValueError:
        return label


def _coded(name: str, values: Values, labels: list[str] | None) -> np.ndarray:
    """Adds any new label to ``labels``, which is None if the variable was fitted as numbers."""
    array = np.array(values.arrays[name])
    distinct, places = np.unique(array[seen := ~np.isnan(array)], return_inverse=True)
    if name in values.labels:
        given = [values.labels[name][int(code) - 1] for code in distinct]
    else:
        given = [np.format_float_positional(number, trim="-") for number in distinct]
    array[seen] = np.array(_numbers(name, given) if labels is None else _codes(name, given, labels), float)[places]
    return array


def _numbers(name: str, given: list[str]) -> list[str | float]:
    numbers = list(map(_meaning, given))
    if words := [repr(word) for word in numbers if isinstance(word, str)]:
        raise DataError(
            f"the new {name} has the label {listed(words)}, but was fitted as numbers", cure="Give numbers."
        )
    return numbers


def _codes(name: str, given: list[str], labels: list[str]) -> list[int]:
    codes: dict[str | float, int] = {_meaning(label): code for code, label in enumerate(labels, 1)}
    has_numbers = any(isinstance(meaning, float) for meaning in codes)
    codes |= {label: code for code, label in enumerate(labels, 1)}
    spellings = {"".join(label.casefold().split()): label for label in labels}
    for label in given:
        if label in codes or _meaning(label) in codes:
            continue
        if isinstance(_meaning(label), float) and not has_numbers:
            problem = f"the new {name} has the number {label}, but was fitted with the labels {listed(labels)}"
            raise DataError(problem, cure="Give labels, not their positions. Any other word makes a new group.")
        if fitted := spellings.get("".join(label.casefold().split())):
            problem = f"the new {name} has the label {label!r}, which is almost the fitted {fitted!r}"
            raise DataError(problem, cure="Spell it as it was fitted or, for a new group, give it another name.")
        labels.append(label)
        codes[label] = len(labels)
    return [codes.get(label) or codes[_meaning(label)] for label in given]
