"""Summary statistics of many columns at once, with the rank-based diagnostics of Vehtari et al. (2021).

A ``series`` is an array (column, chain, draw), so that every sort and transform runs over contiguous memory.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import scipy

STATISTICS = ("mean", "sd", "hdi_low", "hdi_high", "mcse", "ess_bulk", "ess_tail", "r_hat")
MIN_DRAWS = 4  # each half of a chain needs a variance
_BLOCK_SIZE = 2**16  # values worked on at a time, so that the temporaries stay in cache


def column_blocks(draws: np.ndarray) -> Iterator[np.ndarray]:
    """Draws (chain, draw, column) as series of a few columns each."""
    width = max(1, _BLOCK_SIZE // (draws.shape[0] * draws.shape[1]))
    for first in range(0, max(1, draws.shape[2]), width):
        yield np.ascontiguousarray(draws[:, :, first : first + width].transpose(2, 0, 1))


def summarise(draws: np.ndarray, prob: float) -> np.ndarray:
    """A table (column, statistic) in the order of STATISTICS, NaN where a statistic is undefined."""
    scores = _normal_scores(draws.shape[0] * (draws.shape[1] // 2) * 2)
    with np.errstate(all="ignore"):
        return np.concatenate([_summarise_block(series, prob, scores) for series in column_blocks(draws)])


def hdi(ordered: np.ndarray, prob: float) -> np.ndarray:
    """The highest density intervals (..., 2) of draws sorted along the last axis."""
    return narrowest_interval(ordered, int(prob * ordered.shape[-1]))


def narrowest_interval(ordered: np.ndarray, gap: int) -> np.ndarray:
    """The closest two values (..., 2) that lie ``gap`` places apart along the sorted last axis."""
    with np.errstate(invalid="ignore", over="ignore"):
        widths = ordered[..., gap:] - ordered[..., : ordered.shape[-1] - gap]
    first = np.where(np.isnan(widths), 0, widths).argmin(axis=-1)  # from infinity to infinity is no distance
    interval = np.take_along_axis(ordered, first[..., None] + [0, gap], axis=-1)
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
    with np.errstate(all="ignore"):
        return _ess(_split(series))


def _summarise_block(series: np.ndarray, prob: float, scores: np.ndarray) -> np.ndarray:
    n_columns, n_chains, n_draws = series.shape
    size = n_chains * n_draws
    ordered = np.sort(series.reshape(n_columns, size), axis=1)
    finite = np.isfinite(ordered[:, [0, -1]]).all(axis=1)
    constant = ordered[:, 0] == ordered[:, -1]

    table = np.full((n_columns, len(STATISTICS)), np.nan)
    table[:, 0] = np.where(constant, ordered[:, 0], ordered.mean(axis=1))
    table[:, 1] = np.sqrt(((ordered - table[:, :1]) ** 2).sum(axis=1) / (size - 1))
    table[:, 2:4] = hdi(ordered, prob)
    if n_draws < MIN_DRAWS or not finite.any():
        return table

    halves = _split(series[finite])
    bulk, folded = _rank_normalised(halves, scores)
    below = [halves <= _quantile(ordered[finite], tail)[:, None, None] for tail in (0.05, 0.95)]
    table[finite, 4] = table[finite, 1] / np.sqrt(_ess(halves))
    table[finite, 5] = _ess(bulk)
    table[finite, 6] = np.minimum(_ess(below[0]), _ess(below[1]))
    table[finite, 7] = np.fmax(_r_hat(bulk), _r_hat(folded))
    return table


def _split(series: np.ndarray) -> np.ndarray:
    half = series.shape[2] // 2
    return np.concatenate([series[:, :, :half], series[:, :, -half:]], axis=1)


def _quantile(ordered: np.ndarray, prob: float) -> np.ndarray:
    index, fraction = divmod(prob * (ordered.shape[1] - 1), 1)
    low, high = ordered[:, int(index)], ordered[:, int(index) + 1]
    return low + fraction * (high - low)


def _normal_scores(size: int) -> np.ndarray:
    """The normal scores of the ranks 1, 1.5, 2, ..., size: tied draws share their average rank."""
    return scipy.special.ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))


def _rank_normalised(series: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Normal scores of the draws, and of their distances from the median."""
    flat = series.reshape(len(series), -1)
    row_starts = np.arange(0, flat.size, flat.shape[1])[:, None]
    order = flat.argsort(axis=1) + row_starts
    ordered = flat.take(order)
    middle = flat.shape[1] // 2
    distances = np.abs(ordered - (ordered[:, middle - 1 : middle] + ordered[:, middle : middle + 1]) / 2)
    # The distances fall and then rise, and a stable sort merges two such runs in linear time.
    by_distance = distances.argsort(axis=1, kind="stable") + row_starts
    bulk, folded = np.empty(flat.size), np.empty(flat.size)
    bulk[order] = _scores_in_order(ordered, scores)
    folded[order.take(by_distance)] = _scores_in_order(distances.take(by_distance), scores)
    return bulk.reshape(series.shape), folded.reshape(series.shape)


def _scores_in_order(ordered: np.ndarray, scores: np.ndarray) -> np.ndarray:
    size = ordered.shape[1]
    starts_run = np.ones(ordered.shape, dtype=bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=starts_run[:, 1:])
    if starts_run.all():
        return scores[::2]
    starts = np.flatnonzero(starts_run)
    lengths = np.diff(starts, append=ordered.size)
    return np.repeat(scores[2 * (starts % size) + lengths - 1], lengths).reshape(ordered.shape)


def _r_hat(series: np.ndarray) -> np.ndarray:
    n = series.shape[2]
    between, within = series.mean(axis=2).var(axis=1, ddof=1), series.var(axis=2, ddof=1).mean(axis=1)
    return np.where(_is_constant(series), np.nan, np.sqrt(between / within + (n - 1) / n))


def _is_constant(series: np.ndarray) -> np.ndarray:
    return series.min(axis=(1, 2)) == series.max(axis=(1, 2))


def _ess(series: np.ndarray) -> np.ndarray:
    """Sum autocorrelations in pairs while these are positive, forcing them to fall (Geyer 1992)."""
    n_columns, n_chains, n = series.shape
    covariance = autocovariance(series, pooled=True)
    within = covariance[:, :1] * n / (n - 1)
    total = covariance[:, :1] + series.mean(axis=2).var(axis=1, ddof=1, keepdims=True)
    correlation = 1 - (within - covariance[:, : 2 * max(1, (n - 1) // 2)]) / total
    correlation[:, 0] = 1
    pairs = correlation[:, ::2] + correlation[:, 1::2]
    counted = np.logical_and.accumulate(pairs > 0, axis=1)
    counted[:, -1] = False
    stop = np.arange(n_columns), counted.sum(axis=1)
    # One more even lag steadies the estimate for chains that alternate.
    even = correlation[:, ::2][stop]
    extra = np.where((even > 0) | (pairs[stop] >= 0), even, 0)
    time = 2 * np.minimum.accumulate(pairs, axis=1).sum(axis=1, where=counted) - 1 + extra
    size = n_chains * n
    return np.where(_is_constant(series), size, size / np.maximum(time, 1 / np.log10(size)))
