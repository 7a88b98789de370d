"""Summary statistics of many columns at once, with the rank-based diagnostics of Vehtari et al. (2021).

A ``series`` is an array (column, chain, draw), so that every sort and transform runs over contiguous memory.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import scipy

from pyjags_lite.quiet import quietly

STATISTICS = ("mean", "sd", "hdi_low", "hdi_high", "mcse", "ess_bulk", "ess_tail", "r_hat")
MIN_DRAWS = 4  # each half of a chain needs a variance
_BLOCK_SIZE = 2**16  # values worked on at a time, so that the temporaries stay in cache
_MOST_THREADS = 8  # more would only queue for the GIL
_DIRECT_LAGS = (8, 48)  # tried in turn before a Fourier transform gives every lag


def by_column(statistic: Callable[[np.ndarray], np.ndarray], draws: np.ndarray) -> np.ndarray:
    """Apply a statistic of series to draws (chain, draw, column), a few columns at a time and on several cores."""
    width = max(1, _BLOCK_SIZE // (draws.shape[0] * draws.shape[1]))
    if draws.shape[2] <= width:
        return _on_block(statistic, draws)
    blocks = [draws[:, :, first : first + width] for first in range(0, draws.shape[2], width)]
    with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as pool:
        return np.concatenate(list(pool.map(_on_block, [statistic] * len(blocks), blocks)))


@quietly()  # constant and infinite columns give NaN, which says enough
def _on_block(statistic: Callable[[np.ndarray], np.ndarray], draws: np.ndarray) -> np.ndarray:
    return statistic(np.ascontiguousarray(draws.transpose(2, 0, 1)))


def summarise(draws: np.ndarray, prob: float) -> np.ndarray:
    """A table (column, statistic) in the order of STATISTICS, NaN where a statistic is undefined."""
    scores = _normal_scores(draws.shape[0] * (draws.shape[1] // 2) * 2)
    return by_column(lambda series: _summarise_block(series, prob, scores), draws)


def hdi(ordered: np.ndarray, prob: float) -> np.ndarray:
    """The highest density intervals (..., 2) of draws sorted along the last axis."""
    return narrowest_interval(ordered, int(prob * ordered.shape[-1]))


def narrowest_interval(ordered: np.ndarray, gap: int) -> np.ndarray:
    """The closest two values (..., 2) that lie ``gap`` places apart along the sorted last axis."""
    widths = ordered[..., gap:] - ordered[..., : ordered.shape[-1] - gap]
    first = np.where(np.isnan(widths), 0, widths).argmin(axis=-1)  # from infinity to infinity is no distance
    interval = np.take_along_axis(ordered, np.stack([first, first + gap], axis=-1), axis=-1)
    return np.where(np.isnan(ordered[..., -1:]), np.nan, interval)


def autocovariance(series: np.ndarray, *, pooled: bool = False) -> np.ndarray:
    """Autocovariances at every lag, with divisor n; ``pooled`` averages them over chains."""
    n = series.shape[-1]
    length = scipy.fft.next_fast_len(2 * n, real=True)
    padded = np.zeros((*series.shape[:-1], length))
    np.subtract(series, series.mean(axis=-1, keepdims=True), out=padded[..., :n])
    spectrum = scipy.fft.rfft(padded)
    power = spectrum.real**2 + spectrum.imag**2
    return scipy.fft.irfft(power.mean(axis=-2) if pooled else power, length)[..., :n] / n


def ess_of_mean(series: np.ndarray) -> np.ndarray:
    """The effective sample size of each column's mean. Chains too short to tell count as independent draws."""
    if series.shape[2] < MIN_DRAWS:
        return np.full(len(series), float(series.shape[1] * series.shape[2]))
    return _ess(_split(series))


def r_hat_of_mean(series: np.ndarray) -> np.ndarray:
    """Split R-hat without ranks, which is quick, and sees only differences in location."""
    return _r_hat(_split(series))


def _summarise_block(series: np.ndarray, prob: float, scores: np.ndarray) -> np.ndarray:
    n_columns, n_chains, n_draws = series.shape
    size = n_chains * n_draws
    order = series.reshape(n_columns, size).argsort(axis=1) + size * np.arange(n_columns)[:, None]
    ordered = series.take(order)
    finite = np.isfinite(ordered[:, [0, -1]]).all(axis=1)

    table = np.full((n_columns, len(STATISTICS)), np.nan)
    table[:, 0] = np.where(ordered[:, 0] == ordered[:, -1], ordered[:, 0], ordered.mean(axis=1))
    table[:, 1] = np.sqrt(((ordered - table[:, :1]) ** 2).sum(axis=1) / (size - 1))
    table[:, 2:4] = hdi(ordered, prob)
    if n_draws < MIN_DRAWS or not finite.any():
        return table

    halves = _split(series)
    bulk, folded = _rank_normalised(series, order, scores)
    below = [halves <= _quantile(ordered, tail)[:, None, None] for tail in (0.05, 0.95)]
    table[:, 4] = table[:, 1] / np.sqrt(_ess(halves))
    table[:, 5] = _ess(bulk)
    table[:, 6] = np.minimum(_ess(below[0]), _ess(below[1]))
    table[:, 7] = np.fmax(_r_hat(bulk), _r_hat(folded))
    table[~finite, 4:] = np.nan
    return table


def _split(series: np.ndarray) -> np.ndarray:
    """Each chain as two. An odd one loses its middle draw."""
    n_columns, n_chains, n_draws = series.shape
    even = np.delete(series, n_draws // 2, axis=2) if n_draws % 2 else series
    return even.reshape(n_columns, 2 * n_chains, n_draws // 2)


def _quantile(ordered: np.ndarray, prob: float) -> np.ndarray:
    index, fraction = divmod(prob * (ordered.shape[1] - 1), 1)
    low, high = ordered[:, int(index)], ordered[:, int(index) + 1]
    return low + fraction * (high - low)


def _normal_scores(size: int) -> np.ndarray:
    """The normal scores of the ranks 1, 1.5, 2, ..., size: tied draws share their average rank."""
    return scipy.special.ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))


def _rank_normalised(series: np.ndarray, order: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Normal scores of the split chains, and of their distances from the median.

    ``order`` holds, for each column, the flat indices that sort it.
    """
    if series.shape[2] % 2:
        order = order[order % series.shape[2] != series.shape[2] // 2].reshape(len(series), -1)
    ordered = series.take(order)
    size = ordered.shape[1]
    distances = np.abs(ordered - ordered[:, size // 2 - 1 : size // 2 + 1].mean(axis=1, keepdims=True))
    # The distances fall and then rise, and a stable sort merges two such runs in linear time.
    by_distance = distances.argsort(axis=1, kind="stable") + size * np.arange(len(series))[:, None]
    bulk, folded = np.empty(series.size), np.empty(series.size)
    bulk[order] = _scores_in_order(ordered, scores)
    folded[order.take(by_distance)] = _scores_in_order(distances.take(by_distance), scores)
    return _split(bulk.reshape(series.shape)), _split(folded.reshape(series.shape))


def _scores_in_order(ordered: np.ndarray, scores: np.ndarray) -> np.ndarray:
    size = ordered.shape[1]
    result = np.tile(scores[::2], (len(ordered), 1))
    repeats = np.zeros(ordered.shape, dtype=bool)
    np.equal(ordered[:, 1:], ordered[:, :-1], out=repeats[:, 1:])
    tied = np.flatnonzero(repeats | np.roll(repeats, -1))
    starts = np.flatnonzero(~repeats.take(tied))
    lengths = np.diff(starts, append=len(tied))
    result.put(tied, np.repeat(scores[2 * (tied[starts] % size) + lengths - 1], lengths))
    return result


def _r_hat(series: np.ndarray) -> np.ndarray:
    n = series.shape[2]
    between, within = series.mean(axis=2).var(axis=1, ddof=1), series.var(axis=2, ddof=1).mean(axis=1)
    return np.where(_is_constant(series), np.nan, np.sqrt(between / within + (n - 1) / n))


def _is_constant(series: np.ndarray) -> np.ndarray:
    return series.min(axis=(1, 2)) == series.max(axis=(1, 2))


def _ess(series: np.ndarray) -> np.ndarray:
    n_columns, n_chains, n = series.shape
    size = n_chains * n
    means = series.mean(axis=2, keepdims=True)
    between = means.var(axis=1, ddof=1)
    ess = np.full(n_columns, float(size))
    pending = np.flatnonzero(~_is_constant(series))
    all_lags = 2 * max(1, (n - 1) // 2)
    # Columns that mix well forget their past within a few lags, which are cheaper to sum directly.
    for n_lags in [*(lags for lags in _DIRECT_LAGS if lags < all_lags), all_lags]:
        if not len(pending):
            break
        if n_lags == all_lags:
            covariance = autocovariance(series[pending], pooled=True)[:, :n_lags]
        else:
            covariance = _first_autocovariances(series[pending] - means[pending], n_lags)
        correlation = 1 - (covariance[:, :1] * n / (n - 1) - covariance) / (covariance[:, :1] + between[pending])
        time, ended = _autocorrelation_time(correlation)
        ess[pending] = size / np.maximum(time, 1 / np.log10(size))
        pending = pending[~ended]
    return ess


def _first_autocovariances(centred: np.ndarray, n_lags: int) -> np.ndarray:
    n_columns, n_chains, n = centred.shape
    padded = np.concatenate([centred, np.zeros((n_columns, n_chains, n_lags - 1))], axis=2)
    lagged = np.lib.stride_tricks.sliding_window_view(padded, n, axis=2)
    return np.einsum("ict,iclt->il", centred, lagged) / (n_chains * n)


def _autocorrelation_time(correlation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sum the lags in pairs while these are positive, forcing them to fall (Geyer 1992). Did each sum end?"""
    correlation[:, 0] = 1
    pairs = correlation[:, ::2] + correlation[:, 1::2]
    counted = np.logical_and.accumulate(pairs > 0, axis=1)
    ended = ~counted[:, -1]
    counted[:, -1] = False
    stop = np.arange(len(pairs)), counted.sum(axis=1)
    # One more even lag steadies the estimate for chains that alternate.
    even = correlation[:, ::2][stop]
    extra = np.where((even > 0) | (pairs[stop] >= 0), even, 0)
    return 2 * np.minimum.accumulate(pairs, axis=1).sum(axis=1, where=counted) - 1 + extra, ended
