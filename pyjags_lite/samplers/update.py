"""The one shape that every sampler has."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pyjags_lite.graph.densities import Free
from pyjags_lite.native.memory import State
from pyjags_lite.native.runtime import Packed


@dataclass(eq=False)
class Update:
    """One step of a sweep: ``function(state, plan)`` runs natively, and leaves the stored steps up to date."""

    method: str
    reason: str
    moves: Sequence[Free]
    function: Any
    plan: Packed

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


@dataclass(frozen=True)
class Declined:
    reason: str
