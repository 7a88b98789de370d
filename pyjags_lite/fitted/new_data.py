"""New data for a prediction, read against the fitted data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pyjags_lite.errors import DataError, did_you_mean, listed
from pyjags_lite.formats import Values, as_values
from pyjags_lite.graph.data.stacking import stack_as_fitted
from pyjags_lite.graph.labels import Coding, shared_labels
from pyjags_lite.graph.statements import Nested, names_in

_TRUTHS = {"False": 0.0, "True": 1.0}  # booleans in data become these numbers


class Changes(NamedTuple):
    arrays: dict[str, np.ndarray]  # those that the model uses and that differ from the fitted ones, as codes
    unplaced: dict[str, str]  # for each column whose new labels are not simply the next numbers, the first of them


def changes(data: Any, coding: Coding, relations: Sequence[Nested]) -> Changes:
    """New labels get the codes after the fitted ones, and the same in all columns that share a coding."""
    values = stack_as_fitted(relations, coding.arrays, as_values(data, "new data"))
    known = names_in(relations)
    given = values.names
    lacking = (known & set(coding.arrays)) - set(given)
    for name in given:
        hint = "" if name in known or name in coding.arrays else did_you_mean(name, lacking)
        if (hint and len(name) > 3) or known.isdisjoint(given):
            cure = f"{hint}Its data are {listed(sorted(known & set(coding.arrays)))}."
            raise DataError(f"the new data have {name}, which the model does not use", cure=cure)
    names, found = sorted(known.intersection(given)), Changes({}, {})
    for name in names:
        if name in values.unusable:
            raise DataError(values.unusable[name])
        array, fitted = values.arrays[name], coding.arrays.get(name)
        if old := coding.columns.get(name):
            labels = _extended(old, [other for other in names if coding.columns.get(other) == old], values)
            array = _replaced(name, values, _codes(name, _labels_in(name, values), labels, old))
            steps = np.diff([meaning if isinstance(meaning, float) else np.nan for meaning in map(_meaning, labels)])
            if len(labels) > len(old) and not np.allclose(steps, steps[0]):
                found.unplaced[name] = labels[len(old)]
        elif name in values.labels:
            array = _replaced(name, values, _numbers(name, _labels_in(name, values)))
        if not array.size:
            raise DataError(f"the new {name} has no rows", cure="Give at least one.")
        if fitted is None or not np.array_equal(np.atleast_1d(array), np.atleast_1d(fitted), equal_nan=True):
            found.arrays[name] = np.atleast_1d(array)
    return found


def _meaning(label: str) -> str | float:
    """What a label stands for, so that 2, 2.0 and "02" are one."""
    try:
        return number if np.isfinite(number := float(_TRUTHS.get(label, label))) else label
    except ValueError:
        return label


def _labels_in(name: str, values: Values) -> list[str]:
    """For each distinct value, in rising order, its label or else its numeral."""
    distinct = np.unique((array := values.arrays.get(name, np.zeros(0)))[~np.isnan(array)])
    if name in values.labels:
        return [values.labels[name][int(code) - 1] for code in distinct]
    return [np.format_float_positional(number, trim="-") for number in distinct]


def _replaced(name: str, values: Values, replacements: Sequence[str | float]) -> np.ndarray:
    array = np.array(values.arrays[name])
    places = np.unique(array[seen := ~np.isnan(array)], return_inverse=True)[1]
    array[seen] = np.array(replacements, float)[places]
    return array


def _extended(fitted: Sequence[str], columns: list[str], values: Values) -> list[str]:
    numerals = sorted(
        {label for name in columns if name not in values.labels for label in _labels_in(name, values)}, key=float
    )
    labels, known = list(fitted), set(map(_meaning, fitted))
    for label in [*shared_labels([name for name in columns if name in values.labels], values), *numerals]:
        labels += [label] * (_meaning(label) not in known)
        known.add(_meaning(label))
    return labels


def _numbers(name: str, given: list[str]) -> list[str | float]:
    numbers = list(map(_meaning, given))
    if words := [repr(word) for word in numbers if isinstance(word, str)]:
        raise DataError(
            f"the new {name} has the label {listed(words)}, but was fitted as numbers", cure="Give numbers."
        )
    return numbers


def _codes(name: str, given: list[str], labels: list[str], fitted: Sequence[str]) -> list[int]:
    meanings, spellings = set(map(_meaning, fitted)), {"".join(label.casefold().split()): label for label in fitted}
    for label in (label for label in given if _meaning(label) not in meanings):
        if isinstance(_meaning(label), float) and not any(isinstance(meaning, float) for meaning in meanings):
            problem = f"the new {name} has the number {label}, but was fitted with the labels {listed(fitted)}"
            raise DataError(problem, cure="Give labels, not their positions. Any other word makes a new group.")
        if alike := spellings.get("".join(label.casefold().split())):
            problem = f"the new {name} has the label {label!r}, which is almost the fitted {alike!r}"
            raise DataError(problem, cure="Spell it as it was fitted or, for a new group, give it another name.")
    codes = {key: code for kind in (_meaning, str) for code, key in enumerate(map(kind, labels), 1)}
    return [codes.get(label) or codes[_meaning(label)] for label in given]
