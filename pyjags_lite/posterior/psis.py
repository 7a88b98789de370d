"""Pareto smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024)."""

from __future__ import annotations

import math

import numpy as np
import scipy

_SHORTEST_TAIL = 5


def k_threshold(n_draws: int) -> float:
    """The Pareto k above which this many draws give an unreliable estimate."""
    return min(0.7, 1 - 1 / math.log10(max(n_draws, 10)))


def smooth(log_ratios: np.ndarray, ess: float) -> tuple[np.ndarray, float]:
    """Log weights whose largest values are replaced by the quantiles of a fitted Pareto tail, and its shape k."""
    log_weights = log_ratios - log_ratios.max()
    size = len(log_weights)
    length = math.ceil(min(0.2 * size, 3 * size / math.sqrt(ess)))
    if length < _SHORTEST_TAIL:
        return log_weights, math.inf
    largest = np.argpartition(log_weights, -length - 1)[-length - 1 :]
    largest = largest[log_weights[largest].argsort()]
    weights = np.exp(log_weights[largest])
    above = weights > weights[0]
    if np.count_nonzero(np.diff(weights)) < _SHORTEST_TAIL:
        # No curve fits a few distinct values. They are safely bounded if the largest was met many times.
        return log_weights, -math.inf if weights[-_SHORTEST_TAIL] == 1 else math.inf
    k, scale = _fit_generalised_pareto(weights[above] - weights[0])
    if not math.isfinite(k):
        return log_weights, math.inf
    survival = 1 - (np.arange(above.sum()) + 0.5) / above.sum()
    quantiles = weights[0] + scale * scipy.special.boxcox(1 / survival, k)
    log_weights[largest[above]] = np.minimum(np.log(quantiles), 0)
    return log_weights, k


def _fit_generalised_pareto(excess: np.ndarray) -> tuple[float, float]:
    """The shape and scale of sorted values, by the posterior mean of theta = -k / scale (Zhang and Stephens 2009)."""
    n = len(excess)
    grid_size = 30 + math.isqrt(n)
    quartile = excess[int(n / 4 + 0.5) - 1]
    thetas = 1 / excess[-1] + (1 - np.sqrt(grid_size / (np.arange(grid_size) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-thetas[:, None] * excess).mean(axis=1)
    profile = n * (np.log(-thetas / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max())
    theta = weights @ thetas / weights.sum()
    k = np.log1p(-theta * excess).mean()
    return float((n * k + 10 * 0.5) / (n + 10)), float(-k / theta)  # a prior worth ten draws pulls k to 0.5
