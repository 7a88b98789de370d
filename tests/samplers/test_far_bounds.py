"""A value keeps its digits however far its bounds are, and may start on one."""

import numpy as np
import pytest
from sampler_harness import Calibration, assert_mean

from pyjags_lite import JagsWarning, jags_model

FAR = "lo ~ dunif(-2e10, -1e10)"
PRIORS = {
    "dunif(-1e10, 1)": 3e-9,
    "dunif(-1, 1e10)": 3e-9,
    "dunif(-1e10, 0)": -1e-8,
    "dunif(-1e10, -1)": -2,
    "dunif(-1e15, 1e12)": 3e-9,
    "dunif(-1e15, 1e15)": 7,
    "dunif(-40, 1e15)": -39,
    "dnorm(0, 1e-4) T(-9e4, )": 3e-9,
    "dnorm(0, 1e-4) T(, 9e4)": 3e-9,
    "dnorm(0, 1e-4) I(-1e10, 2e10)": 3e-9,
    "dnorm(0, 1e-4)  one ~ dinterval(m, c(-3e10, 1e10))": 3e-9,
    f"dunif(lo, 1)  {FAR}": 3e-9,
    f"dunif(lo, -2 * lo)  {FAR}": 3e-9,
    f"dnorm(0, 1e-4) T(lo, )  {FAR}": 3e-9,
}


@pytest.mark.parametrize("options", [{}, {"samplers": "gibbs"}, {"n_adapt": 0}], ids=str)
@pytest.mark.parametrize("prior", PRIORS)
def test_a_narrow_posterior_is_not_rounded(prior, options):
    data = {"y": PRIORS[prior], "one": 1}
    model = jags_model(f"model {{ m ~ {prior}  y ~ dnorm(m, 1e18) }}", data, n_chains=2, seed=1, **options)
    z = (model.sample("m", 2000, n_burnin=300)["m"] - data["y"]) * 1e9
    assert len(np.unique(z)) > 2000
    assert_mean("the mean", z, 0, 1, 500)
    assert_mean("the variance", z**2, 1, 2, 500)


def bounds_near_and_far(g, n):
    lower, upper = -g.uniform(0, 90, n), g.uniform(0, 90, n)
    x, beyond = g.uniform(lower, upper), lower + g.exponential(30, n)
    truth = {"x": x, "beyond": beyond, "lower": lower, "upper": upper}
    return truth, {"y": g.normal(x, 30), "w": g.normal(beyond, 30)}


@pytest.mark.parametrize("samplers", ["auto", "gibbs"])
def test_random_bounds_pass_from_near_to_far(samplers):
    code = """lower[r] ~ dunif(-90, 0)  upper[r] ~ dunif(0, 90)  x[r] ~ dunif(lower[r], upper[r])
    beyond[r] ~ ddexp(-100, 1 / 30) T(lower[r], )  y[r] ~ dnorm(x[r], 1 / 900)  w[r] ~ dnorm(beyond[r], 1 / 900)"""
    Calibration(code, bounds_near_and_far).check(samplers)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("prior", "start"),
    [
        *[("dunif(0, 1)", end) for end in (0, 1)],
        *[("dunif(-5, 10)", end) for end in (-5, 10)],
        *[("dunif(-1e4, 1e3)", end) for end in (-1e4, 1e3)],
        ("dunif(0, 1e10)", 0),
        ("dexp(1)", 0),
        ("dbeta(1, 1)", 1),
        ("dpar(3, 2)", 2),
        ("dnorm(0, 1) T(-1, )", -1),
        ("dnorm(0, 1) T(, 100)", 100),
        ("dunif(0, top)", 3),
    ],
)
def test_a_start_on_a_closed_bound_is_used(prior, start):
    code = f"model {{ top ~ dgamma(3, 1)  m ~ {prior}  y ~ dnorm(m, 1) }}"
    model = jags_model(code, {"y": 0.5}, {"m": start, "top": 3}, n_chains=2, n_adapt=0, seed=1)
    assert model.state()[0]["m"] == pytest.approx(start, abs=1e-8)
    model.adapt(1000)
    assert model.sample("m", 4000).convergence()


@pytest.mark.parametrize(
    "code",
    ["s ~ dunif(0, 9)  y ~ dnorm(0, pow(s, -2))", "s ~ dgamma(2, 1)  y ~ dnorm(s, 1)", "s ~ dunif(0, 1)  y ~ dbern(s)"],
)
def test_a_bound_of_zero_density_is_still_impossible(code):
    with pytest.warns(JagsWarning, match="impossible.*s = 0"):
        jags_model(f"model {{ {code} }}", {"y": 1}, {"s": 0}, n_adapt=0, seed=1)
