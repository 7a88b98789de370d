"""Differences of log gamma functions lose all their digits at huge shapes, where the noise would trap a chain."""

import mpmath
import numpy as np
import pytest
from outcomes import assert_moments, columns

Y = [0, 2, 3, 1, 4, 2]


def negbin(y, k):
    return mpmath.rf(k, y) * (k / (k + 2)) ** k * (2 / (k + 2)) ** y


def student(y, k, n=1):
    return mpmath.rf(k / 2, mpmath.mpf(n) / 2) * k ** (-mpmath.mpf(n) / 2) * (1 + n * y**2 / k) ** (-(k + n) / 2)


LIKELIHOODS = {
    "y[i] ~ dnegbin(k / (k + 2), k)": negbin,
    "y[i] ~ dnegbin(1 / (1 + 2 / k), k)": negbin,
    "y[i] ~ dnegbin(1 - 2 / (k + 2), k)": negbin,
    "y[i] ~ dbetabin(k, k, 4)": lambda y, k: mpmath.rf(k, y) * mpmath.rf(k, 4 - y) / mpmath.rf(2 * k, 4),
    "y[i] ~ dt(2, 1, k)": lambda y, k: student(y - 2, k),
    "pair[i, ] ~ dmt(c(2, 2), unit, 2 + k)": lambda y, k: student(y - 2, 2 + k, 2),
    "above[i] ~ dscaled.gamma(1, k)": lambda y, k: student((y + 1) ** -0.5, k),
}


@pytest.mark.parametrize("samplers", ["auto", "gibbs"])
@pytest.mark.parametrize("relation", LIKELIHOODS)
def test_posterior_of_a_shape_that_may_be_huge(relation, samplers):
    code = f"model {{ u ~ dunif(0, 50)  k <- exp(u)  for (i in 1:6) {{ {relation} }} }}"
    data = {"y": Y, "pair": np.c_[Y, Y], "unit": np.eye(2), "above": np.add(Y, 1)}
    u = np.arange(0.1, 50, 0.2)
    with mpmath.workdps(60):
        weights = [float(mpmath.fprod(LIKELIHOODS[relation](mpmath.mpf(y), mpmath.exp(at)) for y in Y)) for at in u]
    mean = np.average(u, weights=weights)
    sd = np.sqrt(np.average((u - mean) ** 2, weights=weights))
    assert_moments(columns(code, data, "u", samplers=samplers)["u"], mean, sd)
