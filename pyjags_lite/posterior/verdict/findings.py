"""What a check finds, and what that does to the verdict."""

from enum import StrEnum, auto
from typing import NamedTuple

import numpy as np


class Cause(StrEnum):
    CHAIN_APART = auto()
    LABEL_SWITCHING = auto()
    SIGNS = auto()
    UNMONITORED = auto()
    DIVERGENCES = auto()
    MODES = auto()
    SYMMETRY = auto()
    BOUND = auto()
    CONFLICT = auto()
    UNIDENTIFIED = auto()


class Finding(NamedTuple):
    cause: Cause
    text: str
    fails: bool = False  # the draws may not follow the posterior; any other finding is a remark


def evenly(count: int, most: int) -> slice:
    """At most ``most`` of so many places, evenly spaced."""
    return slice(None, None, max(1, -(-count // max(most, 1))))


def as_series(draws: np.ndarray) -> np.ndarray:
    """(column, chain, draw), from (chain, draw, column)."""
    return np.ascontiguousarray(draws.transpose(2, 0, 1))


def together(words: list[str], most: int = 6) -> str:
    """Such as "a, b and c"."""
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
