"""The statistics of R's coda package, with its definitions and its labels, for those who must report them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy
lazy import pandas as pd

from pyjags_lite.checks import check_probability, whole
from pyjags_lite.errors import JagsError
from pyjags_lite.posterior.diagnostics import autocovariance, by_column, narrowest_interval
from pyjags_lite.quiet import quietly
lazy from pyjags_lite.posterior.samples import Samples

type Table = pd.DataFrame  # as the type of a field, the class itself would load pandas

_STRAIGHT = 1.5e-8  # a series this close to a line has no spectrum; the bound is absolute, as in coda


@dataclass(frozen=True, eq=False, repr=False)
class GelmanDiag:
    psrf: Table
    mpsrf: float | None

    def __repr__(self) -> str:
        return self.psrf.to_string() + ("" if self.mpsrf is None else f"\nAll columns together: {self.mpsrf:.6f}")


@quietly()
def summary(samples: Samples, quantiles: Sequence[float] = (0.025, 0.25, 0.5, 0.75, 0.975)) -> pd.DataFrame:
    """The mean, sd, two standard errors of the mean, and quantiles of the pooled chains."""
    for quantile in quantiles:
        check_probability("a quantile", quantile)

    def statistics(series: np.ndarray) -> np.ndarray:
        size = series.shape[1] * series.shape[2]
        pooled = series.reshape(-1, size)
        sd = pooled.std(axis=1, ddof=1)
        errors = sd / np.sqrt(size), np.sqrt(_spectrum_at_zero(series).mean(axis=1) / size)
        return np.column_stack([pooled.mean(axis=1), sd, *errors, *np.quantile(pooled, quantiles, axis=1)])

    labels = ["Mean", "SD", "Naive SE", "Time-series SE", *(f"{100 * quantile:g}%" for quantile in quantiles)]
    return _table(samples, by_column(statistics, _window(samples)), labels)


@quietly()
def effective_size(samples: Samples) -> pd.Series:
    """The sum of each chain's effective sample size. It does not notice chains that disagree."""

    def size(series: np.ndarray) -> np.ndarray:
        spectrum = _spectrum_at_zero(series)
        return np.where(spectrum == 0, 0, series.shape[2] * series.var(axis=2, ddof=1) / spectrum).sum(axis=1)

    return _table(samples, by_column(size, _window(samples)), ["effectiveSize"])["effectiveSize"]


@quietly()
def gelman_diag(
    samples: Samples, confidence: float = 0.95, autoburnin: bool = True, multivariate: bool = True
) -> GelmanDiag:
    """Gelman and Rubin's scale reduction factors. ``autoburnin`` drops the first half of the iteration numbers."""
    check_probability("confidence", confidence)
    if samples.n_chains < 2:
        raise JagsError("gelman_diag compares chains, and there is only one", cure="Sample with n_chains=2 or more.")
    start, end = samples.iterations[[0, -1]]
    draws = _window(samples, first=end / 2 + 1 if autoburnin and start < end / 2 else start)
    factors = by_column(lambda series: _scale_reduction(series, confidence), draws)
    overall = _multivariate_scale_reduction(draws) if multivariate and draws.shape[2] > 1 else None
    return GelmanDiag(_table(samples, factors, ["Point est.", "Upper C.I."]), overall)


@quietly()
def geweke_diag(samples: Samples, frac1: float = 0.1, frac2: float = 0.5) -> pd.DataFrame:
    """For each chain, the z score of the mean of its first ``frac1`` against that of its last ``frac2``."""
    check_probability("frac1", frac1)
    check_probability("frac2", frac2)
    if frac1 + frac2 > 1:
        raise JagsError(f"frac1={frac1} and frac2={frac2} overlap", cure="Make them add up to at most 1.")

    def mean_and_its_variance(series: np.ndarray) -> np.ndarray:
        return np.stack([series.mean(axis=2), _spectrum_at_zero(series) / series.shape[2]], axis=-1)

    start, end = samples.iterations[[0, -1]]
    early = by_column(mean_and_its_variance, _window(samples, last=math.ceil(start + frac1 * (end - start))))
    late = by_column(mean_and_its_variance, _window(samples, first=math.floor(end - frac2 * (end - start))))
    scores = (early - late)[..., 0] / np.sqrt((early + late)[..., 1])
    return _table(samples, scores, range(1, samples.n_chains + 1)).rename_axis(columns="chain")


@quietly()
def autocorr_diag(samples: Samples, lags: Sequence[int] = (0, 1, 5, 10, 50)) -> pd.DataFrame:
    """Autocorrelations averaged over chains, a row per lag. Lags count kept draws; their labels count iterations."""
    lags = [whole("a lag", lag) for lag in lags]
    draws, lags = _window(samples), [lag for lag in lags if lag < samples.n_draws]

    def correlations(series: np.ndarray) -> np.ndarray:
        covariance = autocovariance(series - series[:, :, :1])  # the shift makes a constant exactly zero
        return (covariance[:, :, lags] / covariance[:, :, :1]).mean(axis=1)

    thin = samples.iterations[1] - samples.iterations[0]
    return _table(samples, by_column(correlations, draws), [f"Lag {lag * thin}" for lag in lags]).T


@quietly()
def hpd_interval(samples: Samples, prob: float = 0.95) -> pd.DataFrame:
    """The highest density interval of each chain apart, with rows indexed by chain and column."""

    check_probability("prob", prob)
    gap = min(max(1, round(samples.n_draws * prob)), samples.n_draws - 1)
    intervals = by_column(lambda series: narrowest_interval(np.sort(series), gap), _window(samples))
    tables = {chain + 1: _table(samples, intervals[:, chain], ["lower", "upper"]) for chain in range(samples.n_chains)}
    return pd.concat(tables, names=["chain", "column"])


def _table(samples: Samples, values: np.ndarray, labels: Sequence[str | int]) -> pd.DataFrame:
    return pd.DataFrame(values, index=samples.columns, columns=labels)


def _window(samples: Samples, first: float = -math.inf, last: float = math.inf) -> np.ndarray:
    """The draws whose iteration numbers lie in a closed range."""
    start, stop = np.searchsorted(samples.iterations, first), np.searchsorted(samples.iterations, last, side="right")
    if stop - start < 2:
        problem = f"this statistic needs two draws a chain, and would use {stop - start} of the {samples.n_draws}"
        raise JagsError(problem, cure="Raise n_iter.")
    return samples.draws[:, start:stop]


def _spectrum_at_zero(series: np.ndarray) -> np.ndarray:
    """(column, chain): the spectral density at zero of the autoregression that AIC picks (Levinson and Durbin)."""
    n = series.shape[2]
    covariance = autocovariance(series)
    coefficients, innovation = covariance[..., :0], covariance[..., 0]
    least_aic, spectrum = n * np.log(innovation), innovation * n / (n - 1)
    for order in range(1, min(n - 1, int(10 * math.log10(n))) + 1):
        partial = (covariance[..., order] - (coefficients * covariance[..., order - 1 : 0 : -1]).sum(-1)) / innovation
        innovation = innovation * (1 - partial**2)
        last = partial[..., None]
        coefficients = np.concatenate([coefficients - last * coefficients[..., ::-1], last], axis=-1)
        aic = n * np.log(innovation) + 2 * order
        candidate = innovation * n / (n - order - 1) / (1 - coefficients.sum(axis=-1)) ** 2
        spectrum, least_aic = np.where(aic < least_aic, candidate, spectrum), np.fmin(aic, least_aic)

    time, centred = np.arange(n) - (n - 1) / 2, series - series.mean(axis=2, keepdims=True)
    residuals = centred - (centred @ time / (time @ time))[..., None] * time
    return np.where(residuals.std(axis=2, ddof=1) < _STRAIGHT, 0, spectrum)


def _scale_reduction(series: np.ndarray, confidence: float) -> np.ndarray:
    """Gelman and Rubin (1992), with the degrees of freedom of Brooks and Gelman (1998); m chains of n draws."""
    _, m, n = series.shape
    series = series - series[:, :1, :1]
    means, variances = series.mean(axis=2), series.var(axis=2, ddof=1)
    squared_offsets = (means - means.mean(axis=1, keepdims=True)) ** 2
    within, between = variances.mean(axis=1), n * means.var(axis=1, ddof=1) * (1 + 1 / m)
    within_variance = variances.var(axis=1, ddof=1) / m
    covariance = ((variances - within[:, None]) * squared_offsets).sum(axis=1) / (m - 1) * (1 + 1 / m) * n / m
    total = (n - 1) * within + between
    total_variance = (n - 1) ** 2 * within_variance + 2 * between**2 / (m - 1) + 2 * (n - 1) * covariance
    correction = 1 + 2 / (2 * total**2 / total_variance + 1)
    upper = scipy.special.fdtri(m - 1, np.minimum(2 * within**2 / within_variance, 1e12), (1 + confidence) / 2)
    return np.column_stack([np.sqrt(correction * (n - 1 + f * between / within) / n) for f in (1, upper)])


def _multivariate_scale_reduction(draws: np.ndarray) -> float:
    m, n, n_columns = draws.shape
    singular = JagsError(
        "there is no multivariate factor: a column is constant, not finite or a linear function of the others",
        cure="Pass multivariate=False.",
    )
    if n_columns > m * (n - 1) or not np.isfinite(draws).all() or not np.ptp(draws, axis=1).any(axis=0).all():
        raise singular
    means = draws.mean(axis=1)
    centred = (draws - means[:, None]).reshape(m * n, n_columns)
    try:
        factor = np.linalg.cholesky(centred.T @ centred / (m * (n - 1)))
    except np.linalg.LinAlgError:
        raise singular from None
    offsets = scipy.linalg.solve_triangular(factor, (means - means.mean(axis=0)).T, lower=True, check_finite=False)
    if not (np.isfinite(factor).all() and np.isfinite(offsets).all()):  # squares of finite draws can overflow
        raise singular
    # coda divides by the number of columns here, where Brooks and Gelman have the number of chains.
    return math.sqrt(1 - 1 / n + (1 + 1 / n_columns) * np.linalg.norm(offsets, 2) ** 2 / (m - 1))
