"""The one shape that every sampler has."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pyjags_lite.graph.densities import Free
from pyjags_lite.native.memory import State
from pyjags_lite.native.runtime import sampler_address


@dataclass(eq=False)
class Update:
    """One step of a sweep: ``function(state, plan)`` runs natively, and leaves the stored steps up to date."""

    method: str
    reason: str
    moves: Sequence[Free]
    function: Any
    plan: Any

    def work(self, state: State) -> float:
        """Roughly the nanoseconds that one update takes, by count."""
        return sum(len(free.slots) for free in self.moves) * 20 + 2 * self.plan.work

    def parts(self) -> list[Update]:
        """The methods that this update is made of, for reports."""
        return [self]

    def begin_window(self, state: State, progress: float, length: int) -> None:
        """Called before each window of adaptation, which ends ``progress`` of the way through it."""

    def end_window(self, state: State, progress: float) -> None:
        """Called after each window, for tuning that is done in Python."""

    def forget(self, state: State) -> None:
        """Called when something other than the sweep has changed the chain's values."""

    def struggles(self, state: State) -> bool:
        """Whether adaptation showed that this update needs other moves beside it."""
        return False


class Sweep:
    """Updates as native code calls them: a function and a plan for each."""

    def __init__(self, updates: Sequence[Update]) -> None:
        self._updates = updates

    @cached_property
    def _table(self) -> np.ndarray:
        return np.array([(sampler_address(update.function), update.plan.address) for update in self._updates], np.int64)

    @property
    def address(self) -> int:
        return self._table.ctypes.data


@dataclass(frozen=True)
class Declined:
    reason: str
