"""Small fits with synthetic data, and what the verdict finds in them."""

import numpy as np

from pyjags_lite import jags_model

_rng = np.random.default_rng(1)
X, NOISE, EFFECTS = _rng.normal(size=30), _rng.normal(size=30), _rng.normal(size=6)
GROUP = np.repeat(np.arange(6), 5)
COUNTS, TWO_CLUSTERS = _rng.poisson(9, 30), np.r_[_rng.normal(0, 1, 40), _rng.normal(8, 1, 60)]
VAGUE, TAU = "dnorm(0, 1e-4)", "tau ~ dgamma(0.001, 0.001)"
CUSP = "a ~ dnorm(0, 1)  s ~ dgamma(0.5, 1)", "y[i] ~ dnorm(a, 1 / s^2)", [0]  # the data's sd can be 0


def model(priors, row, y, **options):
    code = f"model {{ {priors}  for (i in 1:length(y)) {{ {row} }} }}"
    return jags_model(code, {"y": y, "x": X, "g": GROUP + 1}, **{"seed": 1} | options)


def causes(verdict):
    return [str(finding.cause) for finding in verdict.findings]
