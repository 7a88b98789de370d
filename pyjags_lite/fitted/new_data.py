"""New data for a prediction, laid over the fitted data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pyjags_lite.errors import DataError, did_you_mean, listed
from pyjags_lite.fitted.rewriting import ancestry, subscripted_by
from pyjags_lite.formats import as_values
from pyjags_lite.graph.labels import Coding, recode
from pyjags_lite.graph.stacking import stack_as_fitted
from pyjags_lite.graph.statements import Nested, names_in, references
from pyjags_lite.syntax import tree


def changes(data: Any, coding: Coding, relations: Sequence[Nested]) -> dict[str, np.ndarray]:
    """The arrays that the model uses and that differ from the fitted ones, with labels in the fitted coding."""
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
    for name in sorted(known.intersection(given)):
        if name in values.unusable:
            raise DataError(values.unusable[name])
        array, labels = values.arrays[name], coding.columns.get(name, ())
        if name in values.labels:
            used = [values.labels[name][int(code) - 1] for code in np.unique(array[~np.isnan(array)])]
            if unseen := [repr(label) for label in used if label not in labels]:
                cure = f"It was fitted with {listed(labels) or 'numbers'}. For a new group, give numbers as codes."
                raise DataError(f"{name} has the new label {listed(unseen)}", cure=cure)
            array = recode(array, values.labels[name], list(dict.fromkeys([*labels, *values.labels[name]])))
        fitted = coding.arrays.get(name)
        if fitted is None or not np.array_equal(array, fitted, equal_nan=True):
            changed[name] = np.atleast_1d(array) if fitted is not None and fitted.ndim else array
    return changed


class Rows:
    """The loops around a response that new data run along. Loops with the same range count as one."""

    def __init__(
        self,
        response: Sequence[Nested],
        relations: Sequence[Nested],
        fitted: Mapping[str, np.ndarray],
        changed: Mapping[str, np.ndarray],
    ) -> None:
        self._fitted, self._changed = fitted, changed
        self._loops = {_range_of(loop): loop for nested in response for loop in nested.loops}
        self._ranges = {
            key
            for key, loop in self._loops.items()
            if any(found.name in changed for found in references(loop.range))
            or any(name in changed for name, _ in self._along(key, relations))
        }

    def are_new(self, loop: tree.Loop) -> bool:
        return _range_of(loop) in self._ranges

    def renewed(self, model: Sequence[Nested], preparation: Sequence[Nested], changed: Iterable[str]) -> set[str]:
        """The variables whose fitted values belong to the fitted rows.

        A series goes on from its fitted states. A group's effect serves its new rows, unless the group is new too.
        """
        names = set()
        for nested in model:
            if ranges := {_range_of(loop) for loop in nested.loops} & self._ranges:
                if ranges == self._ranges or ancestry([*preparation, *model], [nested.name]).intersection(changed):
                    names.add(nested.name)
        return names - {n.name for n in model if n.name in names and n.name in ancestry(model, n.names_used())}

    def counts(self, relations: Sequence[Nested]) -> dict[str, np.ndarray]:
        """The n of each ``1:n`` that the new data imply but do not give, since a table has no place for it.

        Refuses new rows that would be matched with fitted rows of another covariate.
        """
        counts = {}
        for key in sorted(self._ranges):
            axes = [(name, axis) for name, axis in self._along(key, relations) if name in self._fitted]
            old = {name: _extent(self._fitted[name], axis) for name, axis in axes}
            new = {name: _extent(self._changed[name], axis) for name, axis in axes if name in self._changed}
            resized = [name for name in new if new[name] != old[name]]
            if not resized:
                continue
            first = resized[0]
            defined = {nested.name for nested in relations}
            for name in old:
                if name not in defined and old[name] == old[first] and new.get(name, old[name]) != new[first]:
                    problem = f"the new {first} has {new[first]} rows, but {name} has {new.get(name, old[name])}"
                    raise DataError(problem, cure=f"Give {name} in the new data too, with a value for each row.")
            match self._loops[key].range:
                case tree.Call(function=":", arguments=(_, tree.Reference(name=count, subscripts=None))):
                    if count not in self._changed and count not in defined and self._fitted.get(count) == old[first]:
                        counts[count] = np.array(float(new[first]))
                case tree.Call(function=":", arguments=(_, end)):
                    for name in sorted({found.name for found in references(end)} - set(self._changed) - defined):
                        if np.size(self._fitted.get(name, ())) > 1:
                            problem = f"the new {first} has {new[first]} rows, but the loop runs over {key}"
                            raise DataError(problem, cure=f"Give {name} in the new data too, with NaN for each row.")
        return counts

    def _along(self, key: str, relations: Sequence[Nested]) -> list[tuple[str, int]]:
        loops = [(nested, loop) for nested in relations for loop in nested.loops if _range_of(loop) == key]
        return [found for nested, loop in loops for found in subscripted_by(nested, loop.counter)]


def _range_of(loop: tree.Loop) -> str:
    return "".join(loop.range.span.text.split())


def _extent(array: np.ndarray, axis: int) -> int:
    return array.shape[axis] if axis < array.ndim else 1
