"""Effects between fixed bounds are rescaled too, whether the bounds are far off or cut into their law."""

import numpy as np
import pytest
from sampler_harness import Calibration, Exact, between, fit, plan_of
from scipy import stats

Y = np.array([0.3, 1.1, -0.4, 0.8, 0.1])
RESCALED = "are rescaled"


def model(bounds):
    return f"""m ~ dnorm(0, 1)  s ~ dunif(0, 2)
    for (i in 1:5) {{ u[i] ~ dnorm(m, pow(s, -2)) {bounds}  y[i] ~ dnorm(u[i], 1) }}"""


def log_mass(lower, upper, mean, spread):
    low, high = (lower - mean) / spread, (upper - mean) / spread
    near, far = stats.norm.logcdf(np.minimum(high, -low)), stats.norm.logcdf(np.minimum(low, -high))
    return near + np.log1p(-np.exp(far - near))


@pytest.mark.parametrize(
    ("bounds", "lower", "upper"),
    [("T(-16, 16)", -16, 16), ("T(0, 1)", 0, 1), ("T(0,)", 0, np.inf), ("T(, 1)", -np.inf, 1), ("I(0,)", 0, np.inf)],
)
def test_the_posterior_is_exact(bounds, lower, upper):
    def log_density(m, s):
        given = sum(
            stats.norm.logpdf(y, m, np.hypot(s, 1))
            + log_mass(lower, upper, (m + y * s**2) / (1 + s**2), s / np.hypot(s, 1))
            for y in Y
        )
        return stats.norm.logpdf(m) + given - 5 * log_mass(lower, upper, m, s) * bounds.startswith("T")

    Exact(model(bounds), {"y": Y}, {"m": between(-5, 5), "s": between(0, 2)}, log_density, RESCALED).check("auto")


def test_ranks_are_uniform():
    def simulate(g, n):
        m, s = g.normal(size=n), g.uniform(0, 2, n)
        u = stats.truncnorm.rvs((-1 - m) / s, (3 - m) / s, m, s, size=(3, n), random_state=g).T
        return {"s": s, "m": m, "u": u}, {"y": g.poisson(np.exp(u))}

    code = """m[r] ~ dnorm(0, 1)  s[r] ~ dunif(0, 2)
    for (i in 1:3) { u[r, i] ~ dnorm(m[r], pow(s[r], -2)) T(-1, 3)  y[r, i] ~ dpois(exp(u[r, i])) }"""
    Calibration(code, simulate, RESCALED, replicates=300, thin=10).check("auto")


def test_bounds_that_move_get_gibbs_moves_in_place_of_rescaling():
    assert RESCALED not in plan_of(fit(model("T(m - 1,)"), {"y": Y}, "auto", "Hamiltonian; slice"))
