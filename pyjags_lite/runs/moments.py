"""Running means and variances, for runs whose draws would not fit in memory."""

import math
from collections.abc import Sequence

import numpy as np
lazy import pandas as pd

from pyjags_lite.engine.progress import Progress
from pyjags_lite.engine.recording import Recording
from pyjags_lite.posterior.monitor import Monitor
from pyjags_lite.posterior.samples import Samples
from pyjags_lite.runs.runner import Runner

_BLOCK = 2_000_000  # numbers held at a time


class Moments:
    """The mean and variance of each monitored column, by chain."""

    def __init__(self, monitors: Sequence[Monitor], n_chains: int) -> None:
        self._monitors, self.n_draws = monitors, 0
        shape = (n_chains, sum(len(monitor.positions) for monitor in monitors))
        self._means, self._squares = np.zeros(shape), np.zeros(shape)

    def add(self, draws: np.ndarray) -> None:
        """Merge in (chain, draw, column), by sums of squares about each part's own mean (Chan, Golub and LeVeque)."""
        count, total = draws.shape[1], self.n_draws + draws.shape[1]
        with np.errstate(all="ignore"):
            means = draws.mean(axis=1)
            self._squares += count * draws.var(axis=1) + (means - self._means) ** 2 * (count * self.n_draws / total)
            self._means = self._means * (self.n_draws / total) + means * (count / total)
        self.n_draws = total

    def mean(self, name: str, by_chain: bool = False) -> np.ndarray:
        """In the variable's shape, over all chains or as (chain, *shape)."""
        return self._shaped(self._means, name) if by_chain else self._shaped(self._pooled()[:1], name)[0]

    def variance(self, name: str, by_chain: bool = False) -> np.ndarray:
        """Like ``mean``, with the divisor n - 1."""
        return self._shaped(self._variances(), name) if by_chain else self._shaped(self._pooled()[1:], name)[0]

    def summary(self) -> pd.DataFrame:
        """A row per column: ``mean``, ``sd``, and Gelman and Rubin's ``r_hat`` on whole chains."""

        (mean, variance), n = self._pooled(), self.n_draws
        with np.errstate(all="ignore"):
            between = ((self._means - mean) ** 2).sum(axis=0) / (len(self._means) - 1)
            r_hat = np.sqrt((n - 1) / n + between / self._variances().mean(axis=0))
        columns = [name for monitor in self._monitors for name in monitor.column_names()]
        return pd.DataFrame({"mean": mean, "sd": np.sqrt(variance), "r_hat": r_hat}, index=columns)

    def __repr__(self) -> str:
        return f"Moments of {len(self._means)} chains of {self.n_draws:,} draws\n{self.summary()}"

    def _variances(self) -> np.ndarray:
        return self._squares / (self.n_draws - 1 or math.nan)

    def _pooled(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            mean = self._means.mean(axis=0)
            squares = (self._squares + self.n_draws * (self._means - mean) ** 2).sum(axis=0)
        return np.array([mean, squares / (self.n_draws * len(self._means) - 1 or math.nan)])

    def _shaped(self, rows: np.ndarray, name: str) -> np.ndarray:
        return Samples(rows[:, None], self._monitors, np.ones(1))[name][:, 0].copy()


def accumulate(runner: Runner, names: tuple[str, ...] | None, count: int, thin: int) -> Moments:
    monitoring, chains = runner.monitoring(names), runner.chains
    moments, columns = Moments(monitoring.monitors, runner.n_chains), len(monitoring.slots)
    block = np.empty((runner.n_chains, min(count, max(8, _BLOCK // (runner.n_chains * columns))), columns))
    with Progress("sampling", count * thin) as progress:
        while rows := min(block.shape[1], count - moments.n_draws):
            chains.run(rows * thin, Recording(monitoring, chains.iteration, thin, block, 0, block[:, :0]), progress)
            moments.add(block[:, :rows])
    return moments
