"""A regression with a normal-gamma prior, for which every quantity has a closed form.

y ~ N(X b, 1 / tau), b ~ N(0, PRIOR_SCALE^2 / tau), tau ~ Gamma(SHAPE, RATE).
"""

import numpy as np
from scipy import special, stats

from pyjags_lite.errors import JagsError
from pyjags_lite.posterior import LogLikelihood, Samples
from pyjags_lite.posterior.fit import Parameters

PRIOR_SCALE, SHAPE, RATE = 2.0, 3.0, 2.0


def example_data(n=40):
    rng = np.random.default_rng(5)
    x = rng.normal(size=n)
    return x, 1 + 0.35 * x + rng.normal(size=n)


class ConjugateRegression:
    """A Fit whose draws are exact and independent. ``degree`` is that of the polynomial in x."""

    def __init__(self, x, y, degree=1, n_chains=4, n_draws=1000, keep_every=1, seed=1):
        self.x, self.y, self.degree, self.seen = x, y, degree, ~np.isnan(y)
        self.design = self._design(x)[self.seen]
        self.covariance = np.linalg.inv(self.design.T @ self.design + np.eye(degree + 1) / PRIOR_SCALE**2)
        self.mean = self.covariance @ self.design.T @ y[self.seen]
        self.shape = SHAPE + self.seen.sum() / 2
        self.rate = RATE + y[self.seen] @ (y[self.seen] - self.design @ self.mean) / 2

        rng = np.random.default_rng(seed)
        tau = rng.gamma(self.shape, 1 / self.rate, (n_chains, n_draws))
        b = self.mean + rng.multivariate_normal(0 * self.mean, self.covariance, tau.shape) / np.sqrt(tau)[..., None]
        drawn = Samples.from_arrays({"b": b, "tau": tau}, 1001 + np.arange(n_draws))
        self.b, self.tau, self.iterations = b[:, ::keep_every], tau[:, ::keep_every], drawn.iterations[::keep_every]
        self.samples = Samples(drawn.draws, drawn.monitors, drawn.iterations, self)

    def anatomy(self):
        raise JagsError("it has no graph")

    def _design(self, x):
        return np.vander(np.asarray(x, dtype=float), self.degree + 1, increasing=True)

    def exact_log_marginal(self, without=None):
        rows = np.arange(len(self.design)) != without
        shape = (np.eye(rows.sum()) + PRIOR_SCALE**2 * self.design[rows] @ self.design[rows].T) * RATE / SHAPE
        return stats.multivariate_t(shape=shape, df=2 * SHAPE).logpdf(self.y[self.seen][rows])

    def exact_law(self, weights, noise=0):
        """The posterior of weights @ b, plus an observation's noise if that is 1."""
        variance = (weights @ self.covariance @ weights + noise) * self.rate / self.shape
        return stats.t(2 * self.shape, weights @ self.mean, np.sqrt(variance))

    def exact_mean_deviance(self):
        squares = ((self.y[self.seen] - self.design @ self.mean) ** 2).sum() * self.shape / self.rate
        log_tau = special.digamma(self.shape) - np.log(self.rate)
        return len(self.design) * (np.log(2 * np.pi) - log_tau) + squares + self.leverage()

    def leverage(self):
        return np.trace(self.design @ self.covariance @ self.design.T)

    def observed(self):
        return {"y": self.y}

    def computed(self):
        return []

    def covariate(self, name):
        return {"x": self.x}[name]

    def log_likelihood(self, response, conditional):
        names = tuple(f"y[{i + 1}]" for i in np.flatnonzero(self.seen))
        return LogLikelihood(self._pointwise(self.b, self.tau), names, self.y[self.seen])

    def _pointwise(self, b, tau):
        return stats.norm.logpdf(self.y[self.seen], b @ self.design.T, tau[..., None] ** -0.5)

    def divergence(self, response, draws, others, rng):
        means, tau = (self.b @ self.design.T).reshape(self.tau.size, -1), self.tau.reshape(-1, 1)
        ratio = tau[others] / tau[draws]
        return (ratio - 1 - np.log(ratio) + tau[others] * (means[draws] - means[others]) ** 2) / 2

    def predict(self, names, data, expected, rng):
        means = self.b @ self._design(self.x if data is None else data["x"]).T
        return {"y": means if expected else rng.normal(means, self.tau[..., None] ** -0.5)}

    def as_observed(self, response, replicates, rng):
        return np.where(self.seen, replicates, np.nan)

    def prior(self, variables, n_draws, rng):
        tau = rng.gamma(SHAPE, 1 / RATE, n_draws)
        b = rng.normal(0, PRIOR_SCALE * tau[:, None] ** -0.5, (n_draws, self.degree + 1))
        drawn = {"b": b, "tau": tau, "y": rng.normal(b @ self._design(self.x).T, tau[:, None] ** -0.5)}
        return {name: drawn[name] for name in variables}

    def unconstrained_draws(self):
        return np.concatenate([self.b, np.log(self.tau)[..., None]], axis=2)

    def parameters(self):
        columns = np.arange(self.degree + 2)
        return Parameters([("dnorm", columns[:-1]), ("dgamma", columns[-1:])], [], len(columns))

    def log_joint(self, points):
        b, tau = points[:, :-1], np.exp(points[:, -1])
        prior = stats.norm.logpdf(b, 0, PRIOR_SCALE * tau[:, None] ** -0.5).sum(axis=1)
        prior += stats.gamma.logpdf(tau, SHAPE, scale=1 / RATE) + np.log(tau)
        return prior + self._pointwise(b, tau).sum(axis=1)
