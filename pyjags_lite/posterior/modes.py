"""Accounts for the modes that are images of the visited ones, as under a relabelling of a mixture's components.

The symmetries generate a group, whose images of one *cell* tile the space. Bridge sampling integrates over that cell
alone. The others hold as much each if the symmetries are exact, and are otherwise weighed by importance sampling.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy

from pyjags_lite.errors import JagsError
from pyjags_lite.posterior.diagnostics import ess_of_mean
from pyjags_lite.posterior.fit import Fit
from pyjags_lite.posterior.symmetry import Density, Move, Symmetry, find_symmetries, spaced, valley

_MOST_IMAGES, _MOST_WEIGHED = 50_000, 720  # the orders of eight components, and of six
_NEGLIGIBLE = 12  # a peak this far below another, in log density
_WEIGHINGS = 40_000
_CURE = (
    "Give the components one order by their priors, as in mu[k] ~ dnorm(0, 0.01) T(mu[k - 1], ), "
    "or compare the models with loo()."
)


@dataclass
class Cell:
    draws: np.ndarray  # (chain, draw, dimension), all within it
    log_joint: Callable[[np.ndarray], np.ndarray]  # -Inf outside it
    log_factor: float = 0.0  # the whole space's mass over its own
    error: float = 0.0


class _Tiling:
    """The cell of a group's element has the points that are nearest to its image of the centre."""

    def __init__(self, generators: list[Move], draws: np.ndarray) -> None:
        self._columns = np.flatnonzero(np.any([move.touched for move in generators], axis=0))
        self.group = _generated(
            [Move(self._columns.searchsorted(m.order[self._columns]), m.signs[self._columns]) for m in generators]
        )
        self._orders, self._signs = (np.array(part) for part in zip(*self.group, strict=True))
        centre, settled = draws[0], draws[: max(2, len(draws) // 50)]
        for _ in range(3):
            # Distances must not change under the group, so the parameters that it exchanges share a scale.
            variances = settled.var(axis=0)[self._columns][self._orders].mean(axis=0) + 1e-300
            self._images = centre[self._columns][self._orders] * self._signs / variances
            settled = self.brought_home(draws)
            centre = settled.mean(axis=0)

    def cells(self, points: np.ndarray) -> np.ndarray:
        parts = np.array_split(points[:, self._columns], 1 + len(points) * len(self.group) // 2**22)
        return np.concatenate([(part @ self._images.T).argmax(axis=1) for part in parts])

    def brought_home(self, points: np.ndarray) -> np.ndarray:
        cells, home = self.cells(points), points.copy()
        np.put_along_axis(home, self._columns[self._orders[cells]], points[:, self._columns] * self._signs[cells], 1)
        return home

    def near(self, points: np.ndarray, point: np.ndarray) -> np.ndarray:
        """The images of the points in one point's cell."""
        return self.sent(self.brought_home(points), self.cells(point[None])[0])

    def sent(self, points: np.ndarray, cell: int) -> np.ndarray:
        there = points.copy()
        there[..., self._columns] = self.group[cell](points[..., self._columns])
        return there


def one_cell(fit: Fit, draws: np.ndarray) -> Cell:
    """The whole space, if the search finds no other mode."""
    parameters = fit.parameters()

    def density(points: np.ndarray) -> np.ndarray:
        found = fit.log_joint(parameters.unconstrained(points))
        return np.where(np.isnan(found), -np.inf, found)

    points = parameters.symmetric(draws.reshape(-1, draws.shape[2]))
    symmetries = find_symmetries(parameters, density, points)
    moves = _exact_moves(symmetries)
    tiling, is_exact = _Tiling(moves, points) if moves else None, True
    first_chain = points[: draws.shape[1]]
    start, scale = first_chain[len(first_chain) // 2], first_chain.std(axis=0)
    peak = cache(lambda: _climbed(density, start, scale)[None])
    for move, *_ in sorted(
        (one for one in symmetries if one.crosses_a_valley and not one.is_exact), key=lambda s: s.gap
    ):
        ends = np.vstack([peak(), _climbed(density, move(start), np.abs(move(scale)))])
        here, there = np.split(tiling.near(ends, ends[0]) if tiling else ends, 2)
        if density(ends[1:])[0] > density(here)[0] - _NEGLIGIBLE and valley(density, here, there)[0] > 1:
            tiling, is_exact = _Tiling(moves := [*moves, move], points), False
    if tiling is None:
        return Cell(draws, fit.log_joint)
    if is_exact:
        cell, inside, shape = 0, tiling.brought_home(points), draws.shape
        log_factor, error = math.log(len(tiling.group)), 0.0
    else:  # the cells differ, so only the draws in one of them have one law
        cell = int(np.bincount(cells := tiling.cells(points)).argmax())
        inside, shape = points[cells == cell], (1, -1, draws.shape[2])
        log_factor, error = _weigh(tiling, density, tiling.brought_home(inside), cell)

    def log_joint(unconstrained: np.ndarray) -> np.ndarray:
        is_inside = tiling.cells(parameters.symmetric(unconstrained)) == cell
        return np.where(is_inside, fit.log_joint(unconstrained), -np.inf)

    return Cell(parameters.unconstrained(inside).reshape(shape), log_joint, log_factor, error)


def _exact_moves(symmetries: list[Symmetry]) -> list[Move]:
    """Those that lead to another mode, and those that exchange the same parameters within a mode."""
    chosen = [symmetry for symmetry in symmetries if symmetry.is_exact and symmetry.crosses_a_valley]
    others = [symmetry for symmetry in symmetries if symmetry.is_exact and not symmetry.crosses_a_valley]
    for symmetry in chosen:
        touches = [(other.move.touched & symmetry.move.touched).any() for other in others]
        chosen += [other for other, touch in zip(others, touches, strict=True) if touch]
        others = [other for other, touch in zip(others, touches, strict=True) if not touch]
    return [symmetry.move for symmetry in chosen]


def _generated(generators: list[Move]) -> list[Move]:
    """All their products, the identity first."""
    size = len(generators[0].order)
    tables = [
        np.concatenate([forward, (forward + size) % (2 * size)])
        for forward in (m.order + size * (m.signs < 0) for m in generators)
    ]
    found, newest = {(identity := np.arange(size)).tobytes(): identity}, identity[None]
    while len(newest):
        products = {row.tobytes(): row for table in tables for row in table[newest]}
        newest = np.array([found.setdefault(key, row) for key, row in products.items() if key not in found])
        if len(found) > _MOST_IMAGES:
            problem = f"the posterior has over {_MOST_IMAGES:,} modes that differ only in labels or signs"
            raise JagsError(f"{problem}, which bridge sampling cannot cover", cure=_CURE)
    return [Move(row % size, np.where(row < size, 1.0, -1.0)) for row in found.values()]


def _climbed(density: Density, start: np.ndarray, scale: np.ndarray) -> np.ndarray:
    def loss(steps: np.ndarray) -> tuple[float, np.ndarray]:
        nearby = start + scale * (steps + np.vstack([0 * steps, 1e-5 * np.eye(len(steps))]))
        heights = np.maximum(density(nearby), -1e100)
        return -heights[0], -(heights[1:] - heights[0]) / 1e-5

    found = scipy.optimize.minimize(loss, 0 * start, jac=True, method="L-BFGS-B", options={"maxfun": 60, "ftol": 1e-7})
    return start + scale * found.x


def _weigh(tiling: _Tiling, density: Density, points: np.ndarray, visited: int) -> tuple[float, float]:
    """The log of all the cells' mass over the visited one's, and its error, from that one's draws brought home."""
    problem = "the posterior has modes that differ in labels or signs and in weight, and the draws cannot weigh them"
    if len(tiling.group) > _MOST_WEIGHED:
        raise JagsError(problem, cure=_CURE)
    points, scale = spaced(points, max(200, _WEIGHINGS // len(tiling.group))), points.std(axis=0)
    own = tiling.sent(points, visited)
    peak = tiling.brought_home(_climbed(density, own.mean(axis=0), np.abs(tiling.sent(scale, visited)))[None])[0]
    ratios = []
    for cell in range(len(tiling.group)):
        there, image = tiling.sent(points, cell), tiling.sent(peak, cell)
        found = image if cell == visited else _climbed(density, image, np.abs(tiling.sent(scale, cell)))
        if density(found[None])[0] > density(image[None])[0] + 1 and tiling.cells(found[None])[0] == cell:
            there += found - image  # the mode is not quite where the image is
        ratios.append(np.where(tiling.cells(there) == cell, density(there), -np.inf))
    logs = scipy.special.logsumexp(ratios, axis=0) - density(own)
    weights = np.exp(logs - logs.max())
    if not weights.sum() ** 2 > 0.1 * len(weights) * (weights**2).sum():
        raise JagsError(problem, cure=_CURE)
    error = weights.std() / weights.mean() / math.sqrt(ess_of_mean(weights[None, None])[0]) if np.ptp(weights) else 0.0
    return float(logs.max() + math.log(weights.mean())), float(error)
