"""What one monitored name contributes to the columns of the draws."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Monitor:
    text: str  # as asked for, without blanks: "b" or "b[2:3]"
    variable: str
    shape: tuple[int, ...]  # of the whole variable; () for a scalar
    positions: np.ndarray  # of its columns in the variable, counted from 0, first index fastest
    labels: tuple[tuple[str, ...] | None, ...] = ()  # for each dimension, the data's category labels
    continuous: np.ndarray | None = None  # marks the columns of continuous nodes that samplers move

    def marks_continuous(self) -> np.ndarray:
        """No column is marked if the draws did not come from a model."""
        return np.zeros(len(self.positions), bool) if self.continuous is None else self.continuous

    def column_names(self) -> list[str]:
        """coda's names: a whole variable with one element has no subscript."""
        if not self.shape or (self.text == self.variable and math.prod(self.shape) == 1):
            return [self.text] * len(self.positions)
        subscripts = [(index + 1).tolist() for index in self.subscripts()]
        template = self.variable.replace("%", "%%") + "[" + ",".join(["%d"] * len(self.shape)) + "]"
        return [template % element for element in zip(*subscripts, strict=True)]

    def column_labels(self) -> list[str]:
        """Each column's subscripts in the data's labels, as in "forest,2", or "" if the variable has none."""
        if not any(self.labels):
            return [""] * len(self.positions)
        axes = [self.labels_of(axis) or range(1, extent + 1) for axis, extent in enumerate(self.shape)]
        words = [[str(axis[at]) for at in index] for axis, index in zip(axes, self.subscripts(), strict=True)]
        return [",".join(element) for element in zip(*words, strict=True)]

    def labels_of(self, axis: int) -> tuple[str, ...]:
        return (self.labels[axis] or ()) if axis < len(self.labels) else ()

    def subscripts(self) -> tuple[np.ndarray, ...]:
        """For each dimension, the columns' subscripts from 0."""
        return np.unravel_index(self.positions, self.shape, order="F")
