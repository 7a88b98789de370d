"""What a run tells of its own sampling: statistics for each draw, and the modes that the search for starts found."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pyjags_lite.native.memory import STATISTIC_BITS, STEP_SIZE_UNIT


class Statistics:
    """Gives arrays (chain, draw), from a packed word for each draw. All are 0 where nothing writes them."""

    def __init__(self, words: np.ndarray) -> None:
        self.words = words

    @classmethod
    def of(cls, divergences: Any = 0, n_steps: Any = 0, step_size: Any = 0, mode: Any = 0) -> Statistics:
        parts = np.broadcast_arrays(divergences, n_steps, np.divide(step_size, STEP_SIZE_UNIT), mode)
        return cls(np.sum([part.astype(np.int64) << STATISTIC_BITS[i] for i, part in enumerate(parts)], axis=0))

    def _field(self, number: int) -> np.ndarray:
        first, end = STATISTIC_BITS[number : number + 2]
        return (np.asarray(self.words) >> first) & ((1 << (end - first)) - 1)

    @property
    def divergences(self) -> np.ndarray:
        """Since the draw before."""
        return self._field(0)

    @property
    def mode(self) -> np.ndarray:
        """The place in ``Survey.modes``."""
        return self._field(3)

    def named(self) -> dict[str, np.ndarray]:
        """Under ArviZ's names, and with nothing on paths if the run had none."""
        counts, steps, sizes = self.divergences, self._field(1), self._field(2) * STEP_SIZE_UNIT
        paths = {"diverging": counts > 0, "divergences": counts, "n_steps": steps, "step_size": sizes}
        return (paths if steps.any() else {}) | {"mode": self.mode}


class Mode(NamedTuple):
    share: float  # of the posterior's mass, as estimated
    where: str  # such as "mu[1] = 85.1, w[1] = 0.65"


class Survey(NamedTuple):
    modes: tuple[Mode, ...] = ()
    symmetry: str = ""  # such as "mu, tau, w": names whose values can be exchanged or mirrored at the same density
    has_hops: bool = False  # the chains hop between its places, as well as following paths

    @classmethod
    def from_lists(cls, modes: Sequence[Sequence[Any]], symmetry: str, has_hops: bool) -> Survey:
        """As a file has it."""
        return cls(tuple(Mode(float(share), str(where)) for share, where in modes), str(symmetry), bool(has_hops))
