"""What a run tells of its own sampling: statistics for each draw, and the modes that the search for starts found."""

from typing import NamedTuple

import numpy as np


class Statistics(NamedTuple):
    """Arrays (chain, draw), in the order of ``native.memory.STATISTICS``. All are 0 where nothing writes them."""

    divergences: np.ndarray  # since the draw before
    n_steps: np.ndarray  # of the last Hamiltonian path, with its retries
    step_size: np.ndarray
    mode: np.ndarray  # the place in ``Survey.modes``

    @classmethod
    def of(cls, table: np.ndarray) -> Statistics:
        """From an array (chain, draw, statistic)."""
        return cls(*np.moveaxis(table, 2, 0))

    def named(self) -> dict[str, np.ndarray]:
        """Under ArviZ's names, and with nothing on paths if the run had none."""
        paths = {
            "diverging": self.divergences > 0,
            "divergences": self.divergences.astype(np.int64),
            "n_steps": self.n_steps.astype(np.int64),
            "step_size": self.step_size.copy(),
        }
        return (paths if self.n_steps.any() else {}) | {"mode": self.mode.astype(np.int64)}


class Mode(NamedTuple):
    share: float  # of the posterior's mass, as estimated
    where: str  # such as "mu[1] = 85.1, w[1] = 0.65"


class Survey(NamedTuple):
    modes: tuple[Mode, ...] = ()
    symmetry: str = ""  # such as "mu, tau, w": names whose values can be exchanged or mirrored at the same density
