"""Cholesky factors of the precisions of short vectors of effects."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

# Short vectors and matrices are nested sequences of expressions, or of arrays over draws and effects.
type Vector = Sequence[Any] | np.ndarray
type Matrix = Sequence[Vector] | np.ndarray


class Root:
    """The Cholesky factor L of precision + h, as its entries below the diagonal and the reciprocals of those on it."""

    def __init__(self, precision: Matrix, h: Matrix, sqrt: Callable[[Any], Any]) -> None:
        self.below: list[list[Any]] = []
        self.spread: list[Any] = []
        self.pivots: list[Any] = []
        for i in range(len(h)):
            self.below.append(row := self.solve([precision[i][j] + h[i][j] for j in range(i)]))
            self.pivots.append(precision[i][i] + h[i][i] - dot(row, row))
            self.spread.append(1 / sqrt(self.pivots[i]))

    def solve(self, x: Vector) -> list[Any]:
        y: list[Any] = []
        for i, entry in enumerate(x):
            y.append((entry - dot(self.below[i], y)) * self.spread[i])
        return y

    def solve_transposed(self, x: Vector) -> list[Any]:
        y: list[Any] = []
        for i in reversed(range(len(x))):
            y.insert(0, (x[i] - dot([row[i] for row in self.below[i + 1 :]], y)) * self.spread[i])
        return y

    def standardised(self, x: Vector, pull: Vector) -> list[Any]:
        """L'x - inverse(L) pull"""
        later = [dot([row[i] for row in self.below[i + 1 :]], x[i + 1 :]) for i in range(len(x))]
        return [x[i] / self.spread[i] + later[i] - y for i, y in enumerate(self.solve(pull))]


def dot(a: Vector, b: Vector) -> Any:
    return sum((x * y for x, y in zip(a, b, strict=True)), 0.0)
