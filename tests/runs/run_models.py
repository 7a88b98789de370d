"""Small models with synthetic data, which between them use every kind of sampler and of stored state."""

import numpy as np

from pyjags_lite import jags_model

_rng = np.random.default_rng(0)
_group = np.repeat(np.arange(1, 7), 5)

MEAN = "model { mu ~ dnorm(0, 0.01)  for (i in 1:length(y)) { y[i] ~ dnorm(mu, 1) } }"
MODELS = {
    "hierarchy": (
        """model {
          mu ~ dnorm(0, 0.01)  sd ~ dunif(0, 5)  tau ~ dgamma(0.1, 0.1)
          for (j in 1:6) { b[j] ~ dnorm(mu, 1 / sd^2) }
          for (i in 1:30) { m[i] <- b[g[i]]  y[i] ~ dnorm(m[i], tau)  new[i] ~ dnorm(m[i], tau) }
          count ~ dpois(exp(mu))  w[1:3] ~ ddirch(ones)
        }""",
        {"g": _group, "y": _rng.normal(_group / 3), "ones": np.ones(3)},
    ),
    "mixture": (
        """model {
          p[1:2] ~ ddirch(ones)  mu ~ dnorm(0, 0.1)  m[1] <- mu  m[2] <- mu + gap  gap ~ dexp(0.3)
          for (i in 1:30) { z[i] ~ dcat(p)  y[i] ~ dnorm(m[z[i]], 1)  new[i] ~ dnorm(m[z[i]], 1) }
        }""",
        {"y": _rng.normal(3.0 * (_group > 3)), "ones": np.ones(2)},
    ),
    "rough": (
        """model {
          n ~ dpois(20)  q ~ dbeta(2, 2)  k ~ dbin(q, n)  cut ~ dunif(0, 7)  mu ~ dnorm(0, 1)  m <- exp(mu)
          for (i in 1:30) { y[i] ~ dt(m * step(g[i] - cut), 1, 4)  new[i] ~ dnorm(m, 1) }
        }""",
        {"g": _group, "y": _rng.normal(2.0 * (_group > 3)), "k": 31},
    ),
}
PLANS = [(name, samplers) for name in MODELS for samplers in ("auto", "gibbs")]


def make(name="hierarchy", samplers="auto", **options):
    return jags_model(*MODELS[name], samplers=samplers, **{"n_chains": 2, "n_adapt": 100, "seed": 1} | options)


def assert_same(one, other):
    assert one.columns == other.columns
    np.testing.assert_array_equal(one.iterations, other.iterations)
    np.testing.assert_array_equal(one.draws, other.draws)
    np.testing.assert_array_equal(one.statistics.words, other.statistics.words)
