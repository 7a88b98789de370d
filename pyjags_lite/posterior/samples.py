"""The draws of a run, and everything that can be asked of them."""

import math
import os
from collections.abc import Iterator, KeysView, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
lazy import pandas as pd

from pyjags_lite import formats
from pyjags_lite.checks import as_list, check_probability, generator, whole
from pyjags_lite.errors import JagsError, listed
from pyjags_lite.formats.disk import FilePath
from pyjags_lite.posterior import arviz_export, bridge, criteria, diagnostics, display, storage
from pyjags_lite.posterior.columns import Columns, NotMonitored
from pyjags_lite.posterior.convergence import Convergence, judge
from pyjags_lite.posterior.fit import Fit, predictable, require, responses
from pyjags_lite.posterior.monitor import Monitor
from pyjags_lite.posterior.sampling import Statistics, Survey
from pyjags_lite.posterior.verdict import chains, examination
from pyjags_lite.quiet import quietly


class Samples:
    """Draws (chain, draw, column), with the columns of ``monitors`` side by side in coda's order."""

    def __init__(
        self,
        draws: np.ndarray,
        monitors: Sequence[Monitor],
        iterations: np.ndarray,
        fit: Fit | None = None,
        usage: storage.Usage | None = None,
        statistics: Statistics | None = None,
        survey: Survey | None = None,
        examined: examination.Examination | None = None,
    ) -> None:
        self.draws = np.ascontiguousarray(draws, dtype=np.float64)
        self.monitors = tuple(monitors)
        self.iterations = np.asarray(iterations, dtype=np.int64)
        self.fit, self.usage, self.statistics, self.survey = fit, usage, statistics, survey
        self._from_file = examined  # what was found while the draws still had their model
        self._summaries: dict[float, np.ndarray] = {}
        self._columns = Columns(self.monitors)
        n_columns = self._columns.count
        if self.draws.shape[1:] != (len(self.iterations), n_columns) or 0 in self.draws.shape[:2]:
            raise JagsError(
                f"draws {self.draws.shape} do not fit {len(self.iterations)} iterations of {n_columns} columns",
                cure="Give an array (chain, draw, column) with at least one chain and one draw.",
            )

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], iterations: np.ndarray | None = None) -> Samples:
        """Samples of arrays (chain, draw, *shape). Elements that are always NaN are undefined and get no column."""
        arrays = {name: np.asarray(arrays[name], dtype=np.float64) for name in sorted(arrays)}
        leading = {values.shape[:2] for values in arrays.values()}
        if len(leading) != 1 or len(min(leading)) != 2:
            shapes = listed([f"{name} {values.shape}" for name, values in arrays.items()]) or "nothing"
            raise JagsError(f"cannot make Samples of {shapes}", cure="Give arrays (chain, draw, ...) of equal lengths.")
        monitors, blocks = [], []
        for name, values in arrays.items():
            flat = values.reshape(*values.shape[:2], math.prod(values.shape[2:]), order="F")
            undefined = np.isnan(flat[:1, :1]).all(axis=(0, 1))
            undefined[undefined] = np.isnan(flat[:, :, undefined]).all(axis=(0, 1))
            positions = np.flatnonzero(~undefined)
            monitors.append(Monitor(name, name, values.shape[2:], positions))
            blocks.append(flat.take(positions, axis=2) if undefined.any() else flat)
        draws = np.concatenate(blocks, axis=2)
        return cls(draws, monitors, np.arange(1, draws.shape[1] + 1) if iterations is None else iterations)

    @property
    def n_chains(self) -> int:
        return self.draws.shape[0]

    @property
    def n_draws(self) -> int:
        """The number of draws in each chain."""
        return self.draws.shape[1]

    @property
    def variables(self) -> list[str]:
        return list(self._columns.variables)

    @property
    def columns(self) -> list[str]:
        """The columns' names, as coda gives them."""
        return self._columns.names

    @property
    def labels(self) -> list[str]:
        """For each column, its subscripts in the labels of the data, such as "forest", or "" if it has none."""
        return self._columns.labels

    def keys(self) -> KeysView[str]:
        """The variables, so that ``dict(samples)`` gives their arrays."""
        return self._columns.variables.keys()

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __contains__(self, name: str) -> bool:
        try:
            self._columns.find(name)
        except NotMonitored:
            return False
        return True

    def __getitem__(self, name: str) -> np.ndarray:
        """A variable as a read-only array (chain, draw, *shape), NaN where undefined or not monitored.

        An element such as ``"b[2]"`` or ``"b[forest]"`` gives (chain, draw), and a subset (chain, draw, column).
        """
        if isinstance(name, str) and name in self.keys():
            values = self._variable(name)
        else:
            columns = self._columns.find(name)
            values = self.draws[:, :, columns[0] if self._columns.is_element(name) else columns]
        values.flags.writeable = False
        return values

    def column(self, name: str) -> np.ndarray:
        """The draws (chain, draw) of a name that stands for one number."""
        columns = {self.columns[index]: index for index in self.column_indices([name])}
        if len(columns) != 1:
            raise JagsError(f"{name} has {len(columns)} columns", cure=f"Name one of them: {listed(columns)}.")
        return self.draws[:, :, columns.popitem()[1]].copy()

    def column_indices(self, names: str | Sequence[str] | None = None) -> list[int]:
        """Where the named variables, elements and subsets lie along the last axis of ``draws``."""
        if names is None:
            return list(range(self._columns.count))
        return [index for name in as_list(names) for index in self._columns.find(name)]

    def to_dataframe(self) -> pd.DataFrame:
        """coda's columns, with rows indexed by chain and draw, both from 1. The draws are not copied."""
        # While the cached frame lives, pandas's copy-on-write keeps a caller's edits away from the draws.
        return self._frame.copy(deep=False)

    def summary(
        self, prob: float = 0.95, names: str | Sequence[str] | None = None, labels: bool = False
    ) -> pd.DataFrame:
        """A row per column: mean, sd, the ``prob`` highest density interval, Monte Carlo error, ESS and R-hat.

        With ``labels``, a first column gives the data's labels, if the rows have any.
        """

        if isinstance(prob, str | list | tuple):
            raise JagsError(f"prob is {prob!r}", cure=f"To choose rows, call summary(names={prob!r}).")
        check_probability("prob", prob)
        chosen = self.column_indices(names)
        if names is None and prob not in self._summaries:
            self._summaries[prob] = diagnostics.summarise(self.draws, prob)
        if prob in self._summaries:
            table = self._summaries[prob][chosen]
        else:
            table = diagnostics.summarise(self.draws[:, :, chosen], prob)
        frame = pd.DataFrame(table, index=[self.columns[i] for i in chosen], columns=list(diagnostics.STATISTICS))
        if labels and any(words := [self.labels[i] for i in chosen]):
            frame.insert(0, "label", words)
        return frame

    @quietly()
    def convergence(self, ess: float = 400, r_hat: float = 1.01) -> Convergence:
        """Whether every column has at least ``ess`` effective draws and at most ``r_hat``, and what to do if not.

        It also checks the sampler's statistics, the parameters that were not monitored, and the priors.
        """
        examined = self._examined
        if self.survey and self.n_draws >= diagnostics.MIN_DRAWS:
            modes = chains.modes(self.survey, self.statistics.mode if self.statistics else None, self.draws)
            examined = examined._replace(findings=(*modes, *examined.findings))
        return judge(self.summary(), self.monitors, self.draws, examined, ess, r_hat)

    @cached_property
    def sample_stats(self) -> dict[str, np.ndarray]:
        """The sampler's statistics (chain, draw) under ArviZ's names, for those that this run has."""
        with quietly():
            heights = (
                self._from_file.log_density if self._from_file else examination.log_density(self.fit, self.iterations)
            )
        return ({} if heights is None else {"lp": heights}) | (self.statistics.named() if self.statistics else {})

    def loo(self, response: str | None = None, conditional: bool = False) -> criteria.Loo:
        """Leave-one-out cross-validation by Pareto smoothed importance sampling, over one response or all.

        Latent nodes that belong to one observation are summed out where possible, unless ``conditional``.
        """
        return criteria.loo(require(self.fit, "loo()"), response, conditional)

    def waic(self, response: str | None = None, conditional: bool = False) -> criteria.Criterion:
        """Watanabe's information criterion, with the arguments of ``loo``."""
        return criteria.waic(require(self.fit, "waic()"), response, conditional)

    def dic(self, response: str | None = None, penalty: str = "pD", seed: int | None = 0) -> criteria.Dic:
        """The mean deviance plus a penalty: rjags's "pD" or "popt", R2jags's "pV", or WinBUGS's "plugin"."""
        return criteria.dic(require(self.fit, "dic()"), response, penalty, generator(seed))

    def log_marginal_likelihood(self, seed: int | None = 0) -> bridge.MarginalLikelihood:
        """The log probability of the data under the model, by bridge sampling. The priors must be proper."""
        fit = require(self.fit, "log_marginal_likelihood()")
        labels = self.statistics.mode if self.statistics else np.zeros(self.draws.shape[:2], int)
        kept = np.searchsorted(self.iterations, fit.iterations)
        with quietly():
            return bridge.log_marginal_likelihood(fit, labels[:, kept], generator(seed))

    def predict(
        self, data: Any = None, response: str | None = None, expected: bool = False, seed: int | None = None
    ) -> Samples:
        """Posterior predictive draws of the responses, or of their ``expected`` values, at the fitted or new data.

        ``response`` may also be a variable that the model computes with ``<-``.
        """
        fit, rng = require(self.fit, "predict()"), generator(seed)
        if isinstance(data, str) and data in fit.observed():
            raise JagsError(f"{data} is a response, not new data", cure=f'Call predict(response="{data}").')
        return Samples.from_arrays(fit.predict(predictable(fit, response), data, expected, rng), fit.iterations)

    def prior(self, names: str | Sequence[str] | None = None, n_draws: int = 4000, seed: int | None = None) -> Samples:
        """Prior draws of whole variables: by default the monitored ones, and the responses as a prior predictive."""
        fit = require(self.fit, "prior()")
        n_draws = whole("n_draws", n_draws, 1)
        if names is None:
            names = [name for name in (*self.variables, *fit.observed()) if name != "deviance"]
        variables = {str(name).partition("[")[0].strip() for name in as_list(names)}
        arrays = fit.prior(sorted(variables), n_draws, generator(seed))
        return Samples.from_arrays({name: values[None] for name, values in arrays.items()})

    @quietly()
    def to_arviz(
        self, log_likelihood: bool = False, predictive: bool = False, observed: bool = False, seed: int | None = None
    ) -> Any:
        """The DataTree that ArviZ works on, with the groups asked for.

        ``log_likelihood`` and ``predictive`` thin the posterior to the few thousand draws that they can be had for.
        """
        kept = np.arange(self.n_draws)
        if not (log_likelihood or predictive or observed):
            return arviz_export.to_arviz(dict(self), self.monitors, self.n_chains, kept, self.sample_stats, {}, {}, {})
        fit = require(self.fit, "a group other than the posterior")
        data = responses(fit, None)
        terms = {name: fit.log_likelihood(name, False) for name in data} if log_likelihood else {}
        terms = {name: found for name, found in terms.items() if found.names}
        replicates = self.predict(seed=seed) if predictive else None
        simulated = {name: replicates[name] for name in replicates} if replicates else {}
        posterior = dict(self)
        if terms or simulated:  # ArviZ needs its groups to share their draws
            kept = np.searchsorted(self.iterations, fit.iterations)
            posterior = {name: values[:, kept] for name, values in posterior.items()}
        seen = data if observed else {}
        return arviz_export.to_arviz(
            posterior, self.monitors, self.n_chains, kept, self.sample_stats, terms, simulated, seen
        )

    def save(self, path: FilePath) -> None:
        """Write the draws, exactly, for ``load_samples``. The model is not saved with them."""
        examined = self._examined._replace(log_density=self.sample_stats.get("lp"))
        extras = storage.Extras(self.usage, self.statistics, self.survey, examined)
        storage.save(path, self.draws, self.monitors, self.iterations, extras)

    def to_coda(self, directory: FilePath, digits: int = 6) -> None:
        """Write CODAindex.txt, CODAchain1.txt and so on, which R's coda reads."""
        digits = whole("digits", digits, 1)
        formats.write_coda(os.path.join(directory, "CODA"), self.columns, self.draws, self.iterations, digits)

    def __repr__(self) -> str:
        return display.as_text(*self._overview())

    def _repr_html_(self) -> str:
        return display.as_html(*self._overview())

    def __reduce__(self) -> tuple[type[Samples], tuple[Any, ...]]:
        # Leaves out the caches, one of which would be pickled as a second copy of the draws.
        return type(self), (
            self.draws,
            self.monitors,
            self.iterations,
            self.fit,
            self.usage,
            self.statistics,
            self.survey,
            self._from_file,
        )

    @cached_property
    def _examined(self) -> examination.Examination:
        divergences = self.statistics.divergences if self.statistics else None
        has_hops = bool(self.survey and self.survey.has_hops)
        run = examination.Run(self.draws, self.columns, self.iterations, divergences, has_hops)
        with quietly():
            return self._from_file or examination.examine(self.fit, run)

    @cached_property
    def _frame(self) -> pd.DataFrame:
        chains, draws = np.arange(self.n_chains, dtype=np.int16), np.arange(self.n_draws, dtype=np.int32)
        index = pd.MultiIndex(
            levels=[pd.RangeIndex(1, self.n_chains + 1), pd.RangeIndex(1, self.n_draws + 1)],
            codes=[chains.repeat(self.n_draws), np.tile(draws, self.n_chains)],
            names=["chain", "draw"],
            verify_integrity=False,
        )
        rows = self.draws.reshape(len(index), self.draws.shape[2])
        return pd.DataFrame(rows, index=index, columns=self.columns, copy=False)

    def _overview(self) -> tuple[str, pd.DataFrame, list[str]]:
        """A heading, the first rows of the summary, and remarks."""
        shown = self.columns[: display.MOST_ROWS] if len(self.columns) > display.MOST_ROWS else None
        verdict = self.convergence().message if self.draws.size <= display.MOST_VALUES_JUDGED else None
        heading = display.heading(self.draws, self.iterations, self.usage)
        return heading, self.summary(names=shown, labels=True), display.remarks(len(self.columns), verdict)

    def _variable(self, name: str) -> np.ndarray:
        first, columns = self._columns.variables[name][0]
        size = math.prod(first.shape)
        if np.array_equal(first.positions, np.arange(size)):
            flat = self.draws[:, :, columns]
        else:
            flat = np.full((self.n_chains, self.n_draws, size), np.nan)
            for monitor, columns in self._columns.variables[name]:
                flat[:, :, monitor.positions] = self.draws[:, :, columns]
        return flat.reshape(self.n_chains, self.n_draws, *first.shape, order="F")


def check_samples(samples: object) -> None:
    if not isinstance(samples, Samples):
        cure = 'Give the whole result of model.sample(), or your own arrays as Samples.from_arrays({"name": array}).'
        raise JagsError(f"this needs Samples, not {type(samples).__name__}", cure=cure)


def load_samples(path: FilePath) -> Samples:
    """The draws that ``Samples.save`` wrote."""
    parts, extras = storage.load(path)
    return Samples(*parts, None, extras.usage, extras.statistics, extras.survey, extras.examined)


def read_coda(path: FilePath) -> Samples:
    """The draws in CODA files, given their directory, their stem or their index file. Columns keep the file's order."""
    return Samples(*storage.load_coda(path))
