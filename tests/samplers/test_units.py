"""Changing the units of a model's data and priors together only rescales its posterior, and mixing is as good."""

from functools import cache

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sampler_harness import MAX_Z, ess

from pyjags_lite import jags_model

noise, x, g = np.random.default_rng(1).normal(size=40), np.linspace(1, 5, 40), np.arange(40) % 8
effects = np.random.default_rng(2).normal(size=8)
# The unit is u. Each model has its data at u = 1, those that have units, and the power of u in some nodes.
MODELS = {
    "regression": (
        """a ~ dnorm(0, 1e-4 / u^2)  b ~ dnorm(0, 1e-4 / u^2)  tau ~ dgamma(0.01, 0.01 * u^2)
        for (i in 1:40) { y[i] ~ dt(a + b * x[i], tau, 5) }""",
        {"y": 3 + 2 * x + noise, "x": x},
        "y",
        {"a": 1, "tau": -2},
    ),
    "covariate": (
        "a ~ dnorm(0, 0.01)  b ~ dnorm(0, 0.01 * u^2)  for (i in 1:40) { y[i] ~ dbern(ilogit(a + b * x[i])) }",
        {"y": x + 2 * noise > 3, "x": x},
        "x",
        {"a": 0, "b": -1},
    ),
    "groups": (
        """m ~ dnorm(0, 1e-4 / u^2)  s ~ dnorm(0, 0.01 / u^2) T(0, )  e ~ dunif(0, 100 * u)
        for (j in 1:8) { a[j] ~ dnorm(m, 1 / s^2) }  for (i in 1:40) { y[i] ~ dnorm(a[g[i]], 1 / e^2) }""",
        {"y": 10 + effects[g] + noise, "g": g + 1},
        "y",
        {"m": 1, "s": 1},
    ),
    "growth": (
        """top ~ dnorm(0, 1e-4) T(0, )  k ~ dexp(0.1 * u)  e ~ dunif(0, 10)
        for (i in 1:40) { y[i] ~ dnorm(top * (1 - exp(-k * x[i])), 1 / e^2) }""",
        {"y": 20 * (1 - np.exp(-0.6 * x)) + noise, "x": x},
        "x",
        {"top": 0, "k": -1},
    ),
    "series": (
        """s ~ dexp(0.3 / u)  e ~ dexp(0.3 / u)  l[1] ~ dnorm(0, 1e-4 / u^2)
        for (i in 2:40) { l[i] ~ dnorm(l[i - 1], 1 / s^2) }  for (i in 1:40) { y[i] ~ dnorm(l[i], 1 / e^2) }""",
        {"y": np.cumsum(noise[::-1]) + noise},
        "y",
        {"s": 1, "l[20]": 1},
    ),
    "mixture": (
        """w ~ dbeta(2, 2)  m[1] ~ dnorm(0, 0.1 / u^2)  m[2] ~ dnorm(10 * u, 0.1 / u^2)  e ~ dunif(0, 10 * u)
        for (i in 1:40) { z[i] ~ dbern(w)  y[i] ~ dnorm(m[z[i] + 1], 1 / e^2) }""",
        {"y": 9 * (g > 2) + noise},
        "y",
        {"w": 0, "m[2]": 1},
    ),
    "survival": (
        "k ~ dexp(0.1)  s ~ dlnorm(log(u), 0.01)  for (i in 1:40) { y[i] ~ dweib(k, pow(s, -k)) }",
        {"y": np.exp(0.5 * noise)},
        "y",
        {"k": 0, "s": 1},
    ),
}


@cache
def draws(name, unit):
    code, data, scaled, powers = MODELS[name]
    model = jags_model(f"model {{ {code} }}", data | {scaled: unit * data[scaled], "u": unit}, n_chains=2, seed=1)
    samples = model.sample(list(powers), 2000)
    return [samples.column(node) / unit**power for node, power in powers.items()]


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=3, derandomize=True, deadline=None)
@given(exponent=st.floats(-8, 8))
@example(exponent=-8)
@example(exponent=8)
def test_units_do_not_matter(name, exponent):
    for found, usual in zip(draws(name, 10.0**exponent), draws(name, 1.0), strict=True):
        assert ess(found) > min(ess(usual), 2000) / 2.5
        for share in 0.1, 0.5, 0.9:
            below = [one < np.quantile(usual, share) for one in (found, usual)]
            error = np.sqrt(share * (1 - share) * sum(1 / ess(one) for one in below))
            assert abs(below[0].mean() - share) < MAX_Z * error
