"""The marginal likelihood by bridge sampling (Meng and Wong 1996), warped to cancel skew (Meng and Schilling 2002)."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
import scipy

from pyjags_lite.errors import JagsError, JagsWarning
from pyjags_lite.posterior.diagnostics import ess_of_mean
from pyjags_lite.posterior.fit import Fit, responses
from pyjags_lite.posterior.modes import Modes

_FEWEST_DRAWS = 100
_TRUSTED_ERROR = 0.2  # beyond this the estimate of the error is itself too small
_MOST_APART = 1.25  # the variance between chains over that within them: an R-hat of 1.5
_SHRINKAGES = (0.0, 0.01, 0.1, 0.5, 1.0)


@dataclass(frozen=True, eq=False, repr=False)
class MarginalLikelihood:
    """The log marginal likelihood, and its Monte Carlo standard error."""

    value: float
    error: float
    observed: np.ndarray  # sorted

    def __repr__(self) -> str:
        return f"Log marginal likelihood {self.value:.3f} (Monte Carlo error {self.error:.2g})"


@dataclass(frozen=True)
class _Normal:
    mean: np.ndarray
    factor: np.ndarray  # Cholesky's, of the covariance

    def log_density(self, points: np.ndarray) -> np.ndarray:
        standard = scipy.linalg.solve_triangular(self.factor, (points - self.mean).T, lower=True)
        return -(standard**2 + math.log(2 * math.pi)).sum(axis=0) / 2 - np.log(self.factor.diagonal()).sum()


def log_marginal_likelihood(fit: Fit, labels: np.ndarray, rng: np.random.Generator) -> MarginalLikelihood:
    """``labels`` (chain, kept draw) are those of the modes."""
    observed = np.concatenate([values.ravel() for values in responses(fit, None).values()])
    observed = np.sort(observed[~np.isnan(observed)])
    draws = fit.unconstrained_draws()
    at_first_draw = fit.log_joint(draws[0, :1])  # a model that is refused is refused before any work
    if draws.shape[2] == 0:
        return MarginalLikelihood(float(at_first_draw[0]), 0.0, observed)
    modes = Modes(fit, _enough(draws), labels, rng)
    draws = _in_one_mode(_enough(modes.draws))
    n_chains, n_draws, dimension = draws.shape

    # A proposal fitted to the very draws that it is compared with would bias the estimate.
    proposal = _fit_proposal(draws[:, : n_draws // 2].reshape(-1, dimension))
    posterior = draws[:, n_draws // 2 :].reshape(-1, dimension)
    proposed = proposal.mean + rng.standard_normal((2 * len(posterior), dimension)) @ proposal.factor.T

    def log_ratios(points: np.ndarray) -> np.ndarray:
        both = np.stack([modes.log_joint(points), modes.log_joint(2 * proposal.mean - points)])
        both[np.isnan(both)] = -np.inf
        return np.logaddexp(*both) - math.log(2) - proposal.log_density(points)

    value, error = _bridge(log_ratios(posterior).reshape(n_chains, -1), log_ratios(proposed))
    value, error = modes.in_all(value, error)
    if error > _TRUSTED_ERROR:
        message = f"The log marginal likelihood is unreliable: its error is at least {error:.2g}. Raise n_iter."
        warnings.warn(message, JagsWarning, stacklevel=3)
    return MarginalLikelihood(value, error, observed)


def _enough(draws: np.ndarray) -> np.ndarray:
    n_chains, n_draws, dimension = draws.shape
    if n_chains * (n_draws // 2) < max(_FEWEST_DRAWS, 2 * dimension):
        problem = f"{n_chains * n_draws:,} draws are too few for bridge sampling in {dimension:,} dimensions"
        raise JagsError(problem, cure="Raise n_iter, or compare the models with loo().")
    return draws


def _in_one_mode(draws: np.ndarray) -> np.ndarray:
    """Chains that keep apart need not be in each mode in proportion to its mass, nor have found them all."""
    halves = np.concatenate([draws[:, : draws.shape[1] // 2], draws[:, draws.shape[1] - draws.shape[1] // 2 :]])
    if (halves.mean(axis=1).var(axis=0, ddof=1) > _MOST_APART * halves.var(axis=1).mean(axis=0)).any():
        cure = "Check convergence() with every parameter monitored. If the model has several modes, compare by loo()."
        raise JagsError("the chains are in different places, so bridge sampling cannot cover the posterior", cure=cure)
    return draws


def _fit_proposal(points: np.ndarray) -> _Normal:
    """A normal law, with its correlations shrunk by as much as best predicts held-out draws."""

    def fitted(sample: np.ndarray, shrinkage: float) -> _Normal | None:
        covariance = np.atleast_2d(np.cov(sample.T))
        shrunk = (1 - shrinkage) * covariance + shrinkage * np.diag(covariance.diagonal())
        try:
            return _Normal(sample.mean(axis=0), np.linalg.cholesky(shrunk))
        except np.linalg.LinAlgError:
            return None

    def score(shrinkage: float) -> float:
        normal = fitted(points[:split], shrinkage)
        return normal.log_density(points[split:]).mean() if normal else -math.inf

    split = 3 * len(points) // 4
    moving = np.isfinite(points).all() and np.ptp(points, axis=0).all()
    proposal = fitted(points, max(_SHRINKAGES, key=score)) if moving else None
    if proposal is None:
        cure = "Check convergence() with every parameter monitored."
        raise JagsError("bridge sampling found a parameter that never moves or is not finite", cure=cure)
    return proposal


def _bridge(at_posterior: np.ndarray, at_proposal: np.ndarray) -> tuple[float, float]:
    """Solve for the normalising constant, given log(joint / proposal) at each set of draws."""
    if not np.isfinite(at_posterior).all() or not np.isfinite(at_proposal).any() or np.isposinf(at_proposal).any():
        cure = "Check convergence(), or compare the models with loo()."
        raise JagsError("bridge sampling found no region of finite density around the draws", cure=cure)
    log_odds = math.log(ess_of_mean(at_posterior[None])[0] / len(at_proposal))

    def log_terms(value: float) -> tuple[np.ndarray, np.ndarray]:
        log_expit = scipy.special.log_expit
        return log_expit(at_proposal - value + log_odds), log_expit(value - at_posterior - log_odds) + log_odds

    def imbalance(value: float) -> float:
        first, second = (scipy.special.logsumexp(terms) - math.log(terms.size) for terms in log_terms(value))
        return first - second

    ratios = np.append(at_posterior, at_proposal[np.isfinite(at_proposal)])
    value = scipy.optimize.brentq(imbalance, ratios.min() - 50, ratios.max() + 50, maxiter=2000)
    # The relative error of a ratio of two independent means (Fruehwirth-Schnatter 2004).
    proposed, posterior = (np.exp(terms - terms.max()) for terms in log_terms(value))
    variance = proposed.var() / proposed.mean() ** 2 / len(proposed)
    variance += posterior.var() / posterior.mean() ** 2 / ess_of_mean(posterior[None])[0]
    return float(value), math.sqrt(variance)
