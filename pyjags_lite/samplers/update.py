"""The one shape that every sampler has."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np

from pyjags_lite.graph.density.densities import ParameterBlock
from pyjags_lite.native.memory import State
from pyjags_lite.native.numba_cache import native_inline
from pyjags_lite.native.records import Packed
from pyjags_lite.native.runtime import Pointer, call, sampler_address, words


class Phase(Enum):
    """What a window of the warm-up is for."""

    APPROACH = auto()  # reach the bulk of the posterior; the draws are rough
    METRIC = auto()  # learn its scales and correlations
    LAST_METRIC = auto()  # and fix them
    PATH_LENGTH = auto()
    REHEARSAL = auto()  # run as sampling will, so that what is counted speaks for it


@dataclass(eq=False)
class Update:
    """One step of a sweep: ``function(state, plan)`` runs natively, and leaves the stored steps up to date."""

    method: str
    reason: str
    moves: Sequence[ParameterBlock]
    function: Any
    plan: Packed
    is_conjugate: bool = field(default=False, kw_only=True)
    passes: float = field(default=2, kw_only=True)  # how often it runs its programs, roughly

    def work(self, state: State) -> float:
        """Roughly the nanoseconds that one update takes, by count."""
        return sum(len(free.slots) for free in self.moves) * 20 + self.passes * self.plan.work

    def parts(self) -> list[Update]:
        """The methods that this update is made of, for reports."""
        return [self]

    def begin_window(self, state: State, phase: Phase, length: int) -> None:
        """Called before each window of the warm-up."""

    def end_window(self, state: State, phase: Phase) -> None:
        """Called after each window, for tuning that is done in Python."""

    def forget(self, state: State) -> None:
        """Called when something other than the sweep has changed the chain's values."""


class Sweep:
    """Updates as ``run_sweep`` calls them: their number, then a function and a plan for each."""

    def __init__(self, updates: Sequence[Update]) -> None:
        self._updates = updates

    @cached_property
    def _table(self) -> np.ndarray:
        pairs = [word for update in self._updates for word in (sampler_address(update.function), update.plan.address)]
        return np.array([len(self._updates), *pairs], np.int64)

    @property
    def address(self) -> int:
        return self._table.ctypes.data


@native_inline
def run_sweep(state: Pointer, sweep: Sweep) -> None:
    table = words(sweep)
    for update in range(table[0]):
        call(table[1 + 2 * update], state, table[2 + 2 * update])


@dataclass(frozen=True)
class Declined:
    reason: str
