"""Accounts for the mass in modes that the chains did not move between, as those of a mixture's other labellings.

Bridge sampling integrates over the visited mode alone. Its exact images hold as much each. Any other mode that a climb
finds is weighed by importance sampling, and the space is divided between them, so that nothing is counted twice.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np
import scipy

from pyjags_lite.errors import JagsError
from pyjags_lite.posterior.fit import Fit
from pyjags_lite.posterior.symmetry import ONE_ORDER, Move, Tiling, find_symmetries, valley

_NEGLIGIBLE = 15  # a peak this far below the draws, in log density
_APART = 4  # standard deviations between a chain's mean and the first chain's
_EVALUATIONS_FOR_EACH_MODE, _MOST_MODES = 20_000, 720
_ROUNDS, _POINTS, _TAIL = 4, 3000, 8  # of adaptive importance sampling, from a t distribution


class Bell(NamedTuple):
    """A normal shape."""

    centre: np.ndarray
    root: np.ndarray  # Cholesky's, of the covariance

    def distances(self, points: np.ndarray) -> np.ndarray:
        """Squared, in standard deviations."""
        return (scipy.linalg.solve_triangular(self.root, (points - self.centre).T, lower=True) ** 2).sum(axis=0)


class Modes:
    """``draws`` are those in the visited mode, and ``log_joint`` is -Inf outside its part of the space.

    ``labels`` (chain, draw) tell the modes that the chains hop between. The commonest then counts as the visited one.
    """

    def __init__(self, fit: Fit, draws: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> None:
        self._fit, self._parameters, self._rng, self._evaluations = fit, fit.parameters(), rng, 0
        points = self._parameters.symmetric(draws.reshape(-1, draws.shape[2]))
        symmetries = find_symmetries(
            self._parameters, lambda at: self._density(self._parameters.unconstrained(at)), points
        )
        self._tiling = Tiling(symmetries.exact, points)
        self.draws = draws = self._folded(draws.reshape(len(points), -1)).reshape(draws.shape)
        self._others: list[Bell] = []
        near = (np.abs(draws.mean(axis=1) - draws[0].mean(axis=0)) <= _APART * draws[0].std(axis=0)).all(axis=1)
        every, labels = np.concatenate(draws[near]), np.concatenate(labels[near])
        _, firsts, counts = np.unique(labels, return_index=True, return_counts=True)
        self._visited = every[labels == labels[firsts[counts.argmax()]]]
        self._scale = self._visited.std(axis=0)
        if np.isfinite(draws).all() and self._scale.all():
            apart = [chain[len(chain) // 2] for chain in draws[~near]]
            self._search([*np.delete(every[firsts], counts.argmax(), axis=0), *apart], symmetries.inexact)
        if self._others:
            is_own = self._owners(every) == 0
            if self._owners(draws[~near].mean(axis=1)).all():  # the chains that are apart have modes of their own
                self.draws = draws[near] if is_own.all() else every[is_own][None]

    def log_joint(self, points: np.ndarray) -> np.ndarray:
        return np.where(self._owners(points) == 0, self._density(points), -np.inf)

    def in_all(self, log_mass: float, error: float) -> tuple[float, float]:
        """The log of the whole mass and its error, from the visited mode's."""
        others = [self._weigh(number, bell, log_mass) for number, bell in enumerate(self._others, 1)]
        logs, errors = np.transpose([(log_mass, error), *others])
        whole = float(scipy.special.logsumexp(logs))
        return whole + math.log(self._tiling.count), float(np.linalg.norm(np.exp(logs - whole) * errors))

    def _density(self, points: np.ndarray) -> np.ndarray:
        self._evaluations += len(points)
        found = self._fit.log_joint(points)
        return np.where(np.isnan(found), -np.inf, found)

    def _moved(self, points: np.ndarray, move: Move) -> np.ndarray:
        return self._parameters.unconstrained(move(self._parameters.symmetric(points)))

    def _folded(self, points: np.ndarray) -> np.ndarray:
        if self._tiling.count == 1:
            return points
        return self._parameters.unconstrained(self._tiling.folded(self._parameters.symmetric(points)))

    def _owners(self, points: np.ndarray) -> np.ndarray:
        """For each point, 0 for the visited mode, the number from 1 of another, or -1 in an image of one of them."""
        owners = np.zeros(len(points), int)
        if self._others:
            own = (((points - self._visited.mean(axis=0)) / self._scale) ** 2).sum(axis=1)
            owners = np.argmin([own, *[bell.distances(points) for bell in self._others]], axis=0)
        return np.where(self._tiling.cells(self._parameters.symmetric(points)) == 0, owners, -1)

    def _search(self, starts: list[np.ndarray], moves: list[Move]) -> None:
        """Climb from the other chains, and from where each move takes a mode. A move that found one is tried again."""
        centre, lowest = self._visited.mean(axis=0), np.median(self._density(self._visited[::20])) - _NEGLIGIBLE
        waiting = deque[tuple[np.ndarray, Move | None]]((self._moved(centre[None], move)[0], move) for move in moves)
        waiting += [(start, None) for start in starts]  # last, so that a move gets the credit for what it can find
        fruitful: list[Move] = []
        self._evaluations = 0
        while waiting and self._evaluations < _EVALUATIONS_FOR_EACH_MODE * (1 + len(self._others)):
            start, move = waiting.popleft()
            peak = self._folded(self._climbed(start)[None])
            if not self._density(peak)[0] > lowest or not self._is_new(peak) or (bell := self._bell(peak[0])) is None:
                continue
            if move is not None and not any(move is known for known in fruitful):
                fruitful.append(move)
                waiting += [(self._moved(other.centre[None], move)[0], move) for other in self._others]
            self._others.append(bell)
            waiting += [(self._moved(peak, known)[0], known) for known in fruitful]
            if len(self._others) == _MOST_MODES:
                problem = f"the posterior has over {_MOST_MODES} modes of unequal weight"
                raise JagsError(f"{problem}, which bridge sampling cannot cover", cure=ONE_ORDER)

    def _is_new(self, peak: np.ndarray) -> bool:
        """Whether a valley parts it from the nearest draws, and from every known mode."""
        nearest = self._visited[np.argsort((((self._visited - peak) / self._scale) ** 2).sum(axis=1))[:3]]
        known = np.vstack([nearest, self._visited.mean(axis=0), *[bell.centre for bell in self._others]])
        return bool((valley(self._density, np.broadcast_to(peak, known.shape), known) > 1).all())

    def _slopes(self, points: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
        """Heights, and gradients in units of the draws' spread."""
        offsets = np.vstack([0 * self._scale, step * np.diag(self._scale)])
        nearby = (points[:, None] + offsets).reshape(-1, len(self._scale))
        heights = np.maximum(self._density(nearby), -1e100).reshape(len(points), -1)
        return heights[:, 0], (heights[:, 1:] - heights[:, :1]) / step

    def _climbed(self, start: np.ndarray) -> np.ndarray:
        def loss(steps: np.ndarray) -> tuple[float, np.ndarray]:
            heights, gradients = self._slopes((start + self._scale * steps)[None], 1e-5)
            return -heights[0], -gradients[0]

        found = scipy.optimize.minimize(loss, 0 * start, jac=True, method="L-BFGS-B", options={"maxfun": 100})
        return start + self._scale * found.x

    def _bell(self, peak: np.ndarray) -> Bell | None:
        """Laplace's approximation, or None where the climb ended on no peak."""
        step = 0.01
        gradients = self._slopes(peak + np.vstack([0 * peak, step * np.diag(self._scale)]), step)[1]
        curvature = (gradients[0] - gradients[1:]) / step
        try:
            return Bell(peak, self._scale[:, None] * np.linalg.cholesky(np.linalg.inv(curvature)))
        except np.linalg.LinAlgError:
            return None

    def _weigh(self, number: int, bell: Bell, visited_log_mass: float) -> tuple[float, float]:
        for _ in range(_ROUNDS):
            law = scipy.stats.multivariate_t(bell.centre, bell.root @ bell.root.T, _TAIL, allow_singular=True)
            points = law.rvs(_POINTS, self._rng).reshape(_POINTS, -1)
            logs = np.where(self._owners(points) == number, self._density(points), -np.inf) - law.logpdf(points)
            log_mass, weights = scipy.special.logsumexp(logs) - math.log(_POINTS), scipy.special.softmax(logs)
            if not (effective := 1 / (weights**2).sum()) > 10 * len(bell.centre):
                break
            centre = weights @ points
            bell = Bell(centre, np.linalg.cholesky(np.atleast_2d(np.cov(points.T, aweights=weights))))
        if effective > _POINTS / 20:
            return log_mass, math.sqrt(1 / effective - 1 / _POINTS)
        if log_mass < visited_log_mass - _NEGLIGIBLE / 2:
            return -math.inf, 0.0
        problem = "the posterior has a mode that the chains do not move to, and bridge sampling cannot weigh it"
        raise JagsError(problem, cure=ONE_ORDER)
