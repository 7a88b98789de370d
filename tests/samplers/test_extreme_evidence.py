"""Every way of summing out discrete nodes is right when likelihoods are far beyond the range of a double."""

import numpy as np
import pytest
from sampler_harness import Exact, assert_mean, between, fit
from scipy import stats
from scipy.special import expit

from pyjags_lite.samplers.gradient.warping import NO_WARPS
from pyjags_lite.samplers.marginal import guarded_filtering

BINARY, FILTERED = np.arange(2), "forward filtering"


def test_tied_states_with_opposite_evidence():
    code = """a ~ dbern(0.5)  b ~ dbern(a)
    for (i in 1:38) { u[i] ~ dbern(ifelse(a, 0.5, 1e-10))  v[i] ~ dbern(ifelse(b, 1e-10, 0.5)) }"""
    a = fit(code, {"u": np.ones(38), "v": np.ones(38)}, "auto", FILTERED).sample("a", 2000)["a"]
    assert_mean("a", a, 0.5, 0.25, 2000)


def opposed(links, size, plan):
    """Copies of one state. Their evidence cancels, but for odds of exp(m); each is worth exp(size) alone."""
    code = f"""m ~ dnorm(0.5, 1)  z[1] ~ dbern(0.4)  for (t in 2:n) {{ z[t] ~ dbern({links}) }}
    for (t in 1:n) {{ y[t] ~ dpois({size} * (1 + side[t] * z[t])) }}  seen ~ dbern(ilogit(m * z[n]))"""
    data = {"n": 6, "side": [1, 1, 1, -1, -1, -1], "y": np.zeros(6), "seen": 1}

    def log_density(m, z):
        return stats.norm.logpdf(m, 0.5) + stats.bernoulli.logpmf(z, 0.4) + np.log(expit(m * z))

    return Exact(code, data, {"m": between(-5, 6), "z[3]": BINARY}, log_density, plan, None, 4000)


@pytest.mark.parametrize("size", [1, 200, 300, 1e3, 1e6])
@pytest.mark.parametrize(("links", "plan"), [("z[t - 1]", FILTERED), ("z[1]", "summed out jointly")])
def test_evidence_of_any_size_cancels(links, plan, size):
    opposed(links, size, plan).check("auto")


def test_the_sum_in_logs_has_the_same_gradient(monkeypatch):
    code = """p ~ dunif(0, 1)  s ~ dunif(0, 1)
    for (i in 1:4) { z[i, 1] ~ dbern(0.9)  for (t in 2:last[i]) { z[i, t] ~ dbern(s * z[i, t - 1]) }
                     for (t in 1:last[i]) { y[i, t] ~ dbern(p * z[i, t]) } }"""
    data, found = {"last": [4, 4, 3, 1], "y": [[1, 0, 1, 0], [0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]]}, []
    for floor in 1e-280, 1e10:
        monkeypatch.setattr(guarded_filtering, "FLOOR_FOR_EACH_PATH", floor)
        chains = fit(code, data, "auto", FILTERED)._runner.chains
        surface = chains.plan.hamiltonian.surface(chains.states[0])
        surface.warps = NO_WARPS
        found.append(surface.gradients(np.array([[0.3, -1.0], [2.0, 0.5]])))
    np.testing.assert_allclose(*found, rtol=1e-10)


@pytest.mark.filterwarnings("error")
def test_a_count_with_hundreds_of_surveys():
    """The ratio of successive terms is a product of 51^400 and 0.1^400, and the first term is not the largest."""
    code = "p ~ dbeta(9e6, 1e6)  n ~ dpois(50)  for (j in 1:400) { y[j] ~ dbin(p, n) }"

    def log_density(p, n):
        return stats.beta.logpdf(p, 9e6, 1e6) + stats.poisson.logpmf(n, 50) + 400 * stats.binom.logpmf(50, n, p)

    axes = {"p": between(0.899, 0.901), "n": np.arange(50, 62)}
    marginals = Exact(code, {}, axes, log_density).marginals()
    samples = fit(code, {"y": np.full(400, 50)}, "auto", "tail that can be bounded").sample(["p", "n"], 4000)
    for name, points, weights in marginals:
        mean = weights @ points
        assert_mean(name, samples[name], mean, max(weights @ (points - mean) ** 2, 1e-12), 500)


def test_enumeration_between_hopeless_values():
    code = "z ~ dcat(c(1, 2, 3))  y ~ dpois(1e7 + (z == 3) * 1e4)"
    assert_mean("z", fit(code, {"y": 0}, "gibbs", "enumeration").sample("z", 2000)["z"], 5 / 3, 2 / 9, 2000)
