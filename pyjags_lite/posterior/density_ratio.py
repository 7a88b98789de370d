"""The Savage-Dickey ratio: a Bayes factor for a point null, from the draws of the larger model alone."""

import math
from numbers import Real

import numpy as np
import scipy

from pyjags_lite.errors import JagsError
from pyjags_lite.posterior.comparison import BayesFactor
from pyjags_lite.posterior.diagnostics import ess_of_mean
from pyjags_lite.posterior.samples import Samples, check_samples
from pyjags_lite.quiet import quietly

_PRIOR_DRAWS = 100_000
_FEWEST_NEARBY = 10  # draws, weighted by the kernel
_REACH = 8  # bandwidths, beyond which the kernel is nothing


@quietly()
def savage_dickey(
    samples: Samples, name: str, value: float = 0.0, prior_density: float | None = None, seed: int | None = 0
) -> BayesFactor:
    """The Bayes factor of ``name == value`` over the fitted model: the posterior density there, over the prior's.

    The prior's density is estimated from prior draws, unless given. The other parameters' prior under the null must
    be their prior in the fitted model given ``name == value``, as it is when the priors are independent.
    """
    check_samples(samples)
    posterior = samples.column(name)
    name = samples.columns[samples.column_indices(name)[0]]  # prior draws have no labels
    if not (isinstance(value, Real) and math.isfinite(value)):
        raise JagsError(f"the null value is {value!r}", cure="Give a finite number.")
    if prior_density is None:
        prior = samples.prior(name, _PRIOR_DRAWS, seed).column(name)
        support = min(prior.min(), posterior.min(), value), max(prior.max(), posterior.max(), value)
        log_prior, prior_error = _log_density(prior, value, support, f"prior draws of {name}")
    elif isinstance(prior_density, Real) and 0 < prior_density < math.inf:
        support = min(posterior.min(), value), max(posterior.max(), value)
        log_prior, prior_error = math.log(prior_density), 0.0
    else:
        raise JagsError(f"prior_density is {prior_density!r}", cure="Give the prior's density at the null, above 0.")
    log_posterior, error = _log_density(posterior, value, support, f"posterior draws of {name}")
    return BayesFactor(
        log_posterior - log_prior, math.hypot(error, prior_error), f"{name} = {value:g}", "the full model"
    )


def _log_density(draws: np.ndarray, point: float, support: tuple[float, float], what: str) -> tuple[float, float]:
    """The log density (or mass) of draws (chain, draw) at a point, and its Monte Carlo error.

    It fits a log-quadratic near the point (Loader 1996). Unlike a plain kernel estimate, that has no bias in the tail
    of a normal law, and little on the edge of the support.
    """
    if not np.isfinite(draws).all():
        raise JagsError(f"some {what} are not finite", cure="Give it a firmer prior.")
    width = float(np.subtract(*np.quantile(draws, [0.75, 0.25]))) * draws.size ** (-1 / 9)
    discrete = width == 0 or (draws == draws.round()).all()
    offsets = np.zeros(draws.shape) if discrete else np.clip((draws - point) / width, -_REACH, _REACH)
    weights = (draws == point).astype(float) if discrete else np.exp(-(offsets**2) / 2)
    if weights.sum() < _FEWEST_NEARBY:
        cure = "The ratio is too extreme to estimate this way. Fit the null model too, and use bayes_factor()."
        raise JagsError(f"too few {what} lie near {point:g}", cure=cure)
    if discrete:
        return math.log(weights.mean()), _error_of_mean(weights / weights.mean())

    nodes, node_weights = np.polynomial.legendre.leggauss(200)
    low, high = np.clip((np.array(support) - point) / width, -_REACH, _REACH)
    grid = low + (high - low) * (nodes + 1) / 2
    kernel, powers = node_weights * (high - low) / 2 * np.exp(-(grid**2) / 2), grid[:, None] ** np.arange(3)
    terms = weights[..., None] * offsets[..., None] ** np.arange(3) / weights.mean()
    moments = terms.mean(axis=(0, 1))

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        mass = kernel * np.exp(powers @ coefficients)
        return mass.sum() - moments @ coefficients, mass @ powers - moments

    def curvature(coefficients: np.ndarray) -> np.ndarray:
        return powers.T * kernel * np.exp(powers @ coefficients) @ powers

    best = scipy.optimize.minimize(loss, np.zeros(3), jac=True, hess=curvature, method="trust-exact", tol=1e-9).x
    influence = terms @ np.linalg.pinv(curvature(best))[0]
    return float(best[0] + math.log(weights.mean() / width)), _error_of_mean(influence)


def _error_of_mean(draws: np.ndarray) -> float:
    return math.sqrt(draws.var() / ess_of_mean(draws[None])[0])
