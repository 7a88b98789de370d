"""What one monitored name contributes to the columns of the draws."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Monitor:
    text: str  # as asked for, without blanks: "b" or "b[2:3]"
    variable: str
    shape: tuple[int, ...]  # of the whole variable; () for a scalar
    positions: np.ndarray  # of its columns in the variable, counted from 0, first index fastest
    labels: tuple[tuple[str, ...] | None, ...] = ()  # for each dimension, the data's category labels
