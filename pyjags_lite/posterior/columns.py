"""The columns of the draws: their names, their labels, and which of them a name stands for."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pyjags_lite.errors import JagsError, did_you_mean, listed
from pyjags_lite.posterior.monitor import Monitor

_SUBSET = re.compile(r"([^\[]+)\[(.*)\]")
_SUBSCRIPT = re.compile(r"""(?:^|,)('[^']*'|"[^"]*"|[^,]*)""")
_RANGE = re.compile(r"(\d+)(?::(\d+))?")


class NotMonitored(JagsError, KeyError):
    """The draws have no variable or column of this name."""

    __str__ = JagsError.__str__  # KeyError would quote the message


class Columns:
    """The columns of the monitors, side by side. ``variables`` gives each variable's monitors and their columns."""

    def __init__(self, monitors: Sequence[Monitor]) -> None:
        self._monitors = monitors
        self.variables: dict[str, list[tuple[Monitor, slice]]] = {}
        self.count = 0
        for monitor in monitors:
            first, self.count = self.count, self.count + len(monitor.positions)
            self.variables.setdefault(monitor.variable, []).append((monitor, slice(first, self.count)))

    @cached_property
    def names(self) -> list[str]:
        return [name for monitor in self._monitors for name in monitor.column_names()]

    @cached_property
    def labels(self) -> list[str]:
        """Each column's subscripts in the data's labels, or "" if it has none."""
        return [label for monitor in self._monitors for label in monitor.column_labels()]

    def find(self, name: str) -> list[int]:
        """The columns of a variable, an element or a subset, whose subscripts may be labels."""
        if not isinstance(name, str):
            raise NotMonitored(f"{name!r} is not a name", cure=f"The draws hold {listed(self.variables)}.")
        if name in self.variables:
            return [index for _, columns in self.variables[name] for index in range(self.count)[columns]]
        text = name.replace(" ", "")
        if text in self._index_of:
            return [self._index_of[text]]
        if (subset := _SUBSET.fullmatch(text)) and subset[1] in self.variables:
            return self._subset(name, subset[1], _SUBSCRIPT.findall(subset[2]))
        hint = did_you_mean(text.partition("[")[0], self.variables)
        raise NotMonitored(f"{name!r} was not monitored", cure=f"{hint}The draws hold {listed(self.variables)}.")

    def is_element(self, name: str) -> bool:
        """Whether a name that ``find`` accepts has no range and no blank among its subscripts."""
        subset = _SUBSET.fullmatch(name.replace(" ", ""))
        return not subset or not any(re.fullmatch(r"\d+:\d+|", part) for part in _SUBSCRIPT.findall(subset[2]))

    @cached_property
    def _index_of(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    def _subset(self, name: str, variable: str, subscripts: list[str]) -> list[int]:
        found: dict[int, int] = {}
        for monitor, columns in self.variables[variable]:
            if monitor.text == name.replace(" ", ""):
                return list(range(self.count)[columns])
            if subscripts == [""]:  # b[] is all of b, as in WinBUGS
                subscripts = [""] * len(monitor.shape)
            if monitor.shape and len(subscripts) == len(monitor.shape):
                wanted = [_along(name, monitor, axis, part) for axis, part in enumerate(subscripts)]
                inside = np.all([marks[at] for marks, at in zip(wanted, monitor.subscripts(), strict=True)], axis=0)
                found |= zip(
                    monitor.positions[inside].tolist(), (columns.start + inside.nonzero()[0]).tolist(), strict=True
                )
        if not found:
            held = listed([self.names[index] for index in self.find(variable)])
            raise NotMonitored(f"{name!r} was not monitored", cure=f"Of {variable}, the draws hold {held}.")
        return [found[position] for position in sorted(found)]


def _along(name: str, monitor: Monitor, axis: int, subscript: str) -> np.ndarray:
    """Marks the places on one axis that a subscript chooses. A number is a position, unless it is in quotes."""
    extent, labels = monitor.shape[axis], monitor.labels_of(axis)
    if not subscript:
        return np.ones(extent, bool)
    if bounds := _RANGE.fullmatch(subscript):
        first, last = int(bounds[1]), int(bounds[2] or bounds[1])
        if 1 <= first <= last <= extent:
            return np.isin(np.arange(1, extent + 1), range(first, last + 1))
    elif (marks := np.array([label.replace(" ", "") == subscript.strip("'\"") for label in labels])).any():
        return marks
    cure = f"That subscript runs from 1 to {extent}" + (f", with the labels {listed(labels)}." if labels else ".")
    raise NotMonitored(f"{name!r} has the subscript {subscript}, which {monitor.variable} lacks", cure=cure)
