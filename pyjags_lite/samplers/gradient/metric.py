"""A mass matrix from draws and their gradients.

For a normal posterior the gradients' covariance is the inverse of the draws', so the geometric mean of the two
estimates is exact from few draws, and even from draws that have not yet mixed (Seyboldt, Carlson and Carpenter's
Fisher divergence).
"""

from typing import NamedTuple

import numpy as np

_CLOSE_ENOUGH = 1.25  # to 1, for a variance: no posterior is exactly normal
_LARGEST = 1e60  # of a scaled draw or gradient, whose fourth power must not overflow
_RIDGE, _FEW_DRAWS_RIDGE = 1e-9, 1e-5


class Metric(NamedTuple):
    scale: np.ndarray
    variances: np.ndarray  # along the directions, after scaling
    directions: np.ndarray  # orthonormal rows

    def marginal_variances(self) -> np.ndarray:
        return self.scale**2 * (1 + (self.variances - 1) @ self.directions**2)


def diagonal(scale: np.ndarray) -> Metric:
    return Metric(scale, np.ones(0), np.zeros((0, len(scale))))


def _power(matrix: np.ndarray, *exponents: float) -> list[np.ndarray]:
    values, vectors = np.linalg.eigh(matrix)
    values = np.maximum(values, values[-1] * 1e-16)
    return [vectors * values**exponent @ vectors.T for exponent in exponents]


def _principal(draws: np.ndarray, gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues and eigenvectors (as rows) of the geometric mean, within the span of the draws and gradients."""
    (count, dimension), basis = draws.shape, None
    if dimension > 2 * count:
        basis = np.linalg.qr(np.concatenate([draws, gradients]).T)[0]
        draws, gradients = draws @ basis, gradients @ basis
    # With fewer draws than dimensions, unexplored directions must come out as 1.
    ridge = np.eye(draws.shape[1]) * (draws**2).mean() * count * (_RIDGE if count > 2 * dimension else _FEW_DRAWS_RIDGE)
    root, inverse_root = _power(gradients.T @ gradients + ridge, 0.5, -0.5)
    middle = _power(root @ (draws.T @ draws + ridge) @ root, 0.5)[0]
    variances, vectors = np.linalg.eigh(inverse_root @ middle @ inverse_root)
    return variances, (vectors if basis is None else basis @ vectors).T


def _worth_correcting(variances: np.ndarray, most: int, cost_each: float) -> np.ndarray:
    """The smallest and largest of some rising variances. A path's steps grow as the root of the others' spread."""
    count = np.arange(min(most, len(variances)) + 1)
    rest = np.append(variances, 1)
    low, high = np.minimum(rest[count], 1 / _CLOSE_ENOUGH), np.maximum(np.roll(rest, 1)[-1 - count], _CLOSE_ENOUGH)
    total = count[:, None] + count
    cost = np.where(total <= count[-1], (1 + cost_each * total) * np.sqrt(high / low[:, None]), np.inf)
    smallest, largest = np.unravel_index(cost.argmin(), cost.shape)
    return np.r_[:smallest, len(variances) - largest : len(variances)]


def estimate_metric(
    draws: np.ndarray, gradients: np.ndarray, previous: Metric, most_directions: int, work: float
) -> Metric:
    """``work`` is the cost of a gradient, in nanoseconds, against which that of each direction is weighed."""
    draws, gradients = draws - draws.mean(axis=0), gradients - gradients.mean(axis=0)
    with np.errstate(all="ignore"):
        scale = np.sqrt(np.sqrt((draws**2).sum(axis=0) / (gradients**2).sum(axis=0)))
    usable = np.isfinite(scale) & (scale > 0)
    # A coordinate on a slope of constant gradient has no curvature to go by, so growth is limited.
    scale = np.where(usable, np.minimum(scale, 100 * np.sqrt(previous.marginal_variances())), previous.scale)
    count, dimension = draws.shape
    if not usable.all() or not most_directions or dimension == 1:
        return diagonal(scale)
    draws, gradients = draws / scale, gradients * scale
    if not max(abs(draws).max(), abs(gradients).max()) < _LARGEST:
        return diagonal(scale)
    if count > 4 * dimension:
        variances, directions = _principal(draws, gradients)
    else:
        # So few draws suggest directions by chance, so their variances are judged on draws that played no part.
        split = count * 2 // 3
        directions = _principal(draws[:split], gradients[:split])[1]
        spreads = [((part[split:] @ directions.T) ** 2).sum(axis=0) + 1e-300 for part in (draws, gradients)]
        variances = np.sqrt(spreads[0] / spreads[1])
    if not (np.isfinite(variances) & (variances > 0)).all():
        return diagonal(scale)
    order = np.argsort(variances)
    kept = order[
        _worth_correcting(variances[order], most_directions, (3 + 0.25 * dimension) / (work + 30 + 3 * dimension))
    ]
    return Metric(scale, variances[kept], directions[kept])
