"""Pareto smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024)."""

import math

import numpy as np
import scipy

_SHORTEST_TAIL = 5


def k_threshold(n_draws: int) -> float:
    """The Pareto k above which this many draws give an unreliable estimate."""
    return min(0.7, 1 - 1 / math.log10(max(n_draws, 10)))


def leave_out(log_likelihood: np.ndarray, ess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row (observation, draw), its log predictive density without it, and Pareto k.

    The importance ratios are 1 / likelihood. The largest are replaced by the quantiles of a fitted Pareto tail.
    """
    size, least = log_likelihood.shape[1], log_likelihood.min(axis=1)
    lengths = np.ceil(np.minimum(0.2 * size, 3 * size / np.sqrt(ess))).astype(int)
    first = size - lengths.max() - 1
    log_ratios = least[:, None] - log_likelihood
    log_ratios.partition(first, axis=1)
    log_tail = np.sort(log_ratios[:, first:], axis=1)
    with np.errstate(all="ignore"):
        smoothed, k = _smoothed(log_tail, lengths)
    # Outside the tail, a ratio times its likelihood is constant.
    gains = smoothed - log_tail
    top = gains.max(axis=1)
    products = top + np.log(first * np.exp(-top) + np.exp(gains - top[:, None]).sum(axis=1))
    return least + products - np.log(np.exp(log_ratios[:, :first]).sum(axis=1) + np.exp(smoothed).sum(axis=1)), k


def _smoothed(log_tail: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows are sorted and end at 0. The last ``lengths`` of each are its tail."""
    rows, width = np.arange(len(log_tail)), log_tail.shape[1]
    tail = np.exp(log_tail)
    cutoff = tail[rows, width - 1 - lengths][:, None]
    excess = np.maximum(tail - cutoff, 0)
    counts = np.count_nonzero(excess, axis=1)
    k, scale = _fit_generalised_pareto(excess, counts)
    # No curve fits a few distinct values. They are safely bounded if the largest was met many times.
    few = np.count_nonzero(np.diff(excess, axis=1), axis=1) < _SHORTEST_TAIL
    bounded = few & (lengths >= _SHORTEST_TAIL) & (tail[:, -min(_SHORTEST_TAIL, width)] == 1)
    k = np.where(bounded, -np.inf, np.where(few | ~np.isfinite(k), np.inf, k))
    survival = (width - 0.5 - np.arange(width)) / counts[:, None]
    quantiles = cutoff + scale[:, None] * scipy.special.boxcox(1 / survival, k[:, None])
    return np.where((excess > 0) & np.isfinite(k)[:, None], np.minimum(np.log(quantiles), 0), log_tail), k


def _fit_generalised_pareto(excess: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's shape and scale, by the posterior mean of theta = -k / scale (Zhang and Stephens 2009).

    A row has ``n`` sorted values, after zeros that add nothing to its sums.
    """
    grid_size = 30 + np.sqrt(n).astype(int)[:, None]
    steps = np.arange(grid_size.max()) + 0.5
    quartile = excess[np.arange(len(n)), (n / 4 + 0.5).astype(int) - 1 - n][:, None]
    thetas = 1 / excess[:, -1:] + (1 - np.sqrt(grid_size / steps)) / (3 * quartile)
    products = -thetas[:, :, None] * excess[:, None]
    shapes = np.log1p(products, out=products).sum(axis=2) / n[:, None]
    profile = np.where(steps < grid_size, n[:, None] * (np.log(-thetas / shapes) - shapes - 1), -np.inf)
    theta = (scipy.special.softmax(profile, axis=1) * thetas).sum(axis=1)
    k = np.log1p(-theta[:, None] * excess).sum(axis=1) / n
    return (n * k + 10 * 0.5) / (n + 10), -k / theta  # a prior worth ten draws pulls k to 0.5
