"""Default starts that are far from the posterior, under the priors that people write. All data are synthetic."""

import numpy as np
import pytest
from sampler_harness import assert_same_law, between
from scipy.special import logsumexp, softmax

from pyjags_lite import jags_model

SEEDS = range(1, 5)
pytestmark = pytest.mark.filterwarnings("error::pyjags_lite.JagsWarning")


def draws(code, data, name, seed, inits=None):
    return jags_model(f"model {{ {code} }}", data, inits, seed=seed).sample(name).column(name)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_weibull_shape_whose_prior_mean_is_1000(seed):
    y = 365 * np.random.default_rng(5).weibull(1.5, 60)
    k, b = between(0.8, 2.8, 800)[:, None], between(-18, -4, 2800)
    log_density = 60 * (np.log(k) + b) + k * np.log(y).sum() - np.exp(b) * (y**k).sum(axis=1)[:, None]
    weights = softmax(logsumexp(log_density - 0.001 * k - 5e-5 * b * b, axis=0))
    code = "k ~ dgamma(1, 0.001)  b ~ dnorm(0, 1e-4)  for (i in 1:60) { y[i] ~ dweib(k, exp(b)) }"
    assert_same_law("b", draws(code, {"y": y}, "b", seed), b, weights, 400)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("inits", [None, {"a": 0, "c": 0, "tau": 0.3}])
def test_the_same_shape_with_frailties(inits, seed):
    """Against a run that starts at the simulated values."""
    generator, age, patient = np.random.default_rng(1), np.repeat(np.arange(25, 63), 2), np.arange(76) // 2
    y = (generator.exponential(size=76) * np.exp(5 - 0.01 * age - generator.normal(0, 0.6, 38)[patient])) ** (1 / 1.2)
    code = """k ~ dgamma(1, 0.001)  a ~ dnorm(0, 1e-4)  c ~ dnorm(0, 1e-4)  tau ~ dgamma(0.001, 0.001)
        for (j in 1:38) { b[j] ~ dnorm(0, tau) }
        for (i in 1:76) { y[i] ~ dweib(k, exp(a + c * age[i] + b[patient[i]])) }"""
    data = {"y": y, "age": age, "patient": patient + 1}
    found, known = draws(code, data, "k", seed, inits), draws(code, data, "k", 0, {"k": 1.2, "a": -5, "c": 0, "tau": 3})
    np.testing.assert_allclose(np.median(found, axis=1), np.median(known), atol=known.std() / 2)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("unit", [1e7, 1e9])
@pytest.mark.parametrize("effects", ["a[j] ~ dnorm(mu, tu)", "e[j] ~ dnorm(0, tu)  a[j] <- mu + e[j]"])
def test_groups_in_millions_under_gamma_precisions(effects, unit, seed):
    generator, group = np.random.default_rng(10), np.repeat(np.arange(10), 8)
    y = 10 + 3 * generator.standard_normal(10)[group] + generator.standard_normal(80)
    means = y.reshape(10, 8).mean(axis=1)
    log_su, noise = between(-0.5, 2.5, 600), np.exp(2 * between(-0.7, 0.5, 200))[:, None]
    variance = np.exp(2 * log_su) + noise / 8
    log_density = -35 * np.log(noise) - ((y - means[group]) ** 2).sum() / (2 * noise)
    log_density = log_density - 4.5 * np.log(variance) - 5 * means.var() / variance
    code = f"""mu ~ dnorm(0, 1e-8 / unit^2)  tau ~ dgamma(0.001, 0.001)  tu ~ dgamma(0.001, 0.001)
        for (j in 1:10) {{ {effects} }}  for (i in 1:80) {{ y[i] ~ dnorm(a[g[i]], tau) }}"""
    found = -0.5 * np.log(draws(code, {"y": unit * y, "g": group + 1, "unit": unit}, "tu", seed)) - np.log(unit)
    assert_same_law("log su", found, log_su, softmax(logsumexp(log_density, axis=0)))


@pytest.mark.parametrize("seed", SEEDS)
def test_groups_in_millions_beside_indicators_that_are_not_summed_out(seed):
    generator, group = np.random.default_rng(10), np.repeat(np.arange(10), 8)
    y = 1e6 * (10 + 3 * generator.standard_normal(10)[group] + generator.standard_normal(80))
    code = """mu ~ dnorm(0, 1e-20)  tau ~ dgamma(0.001, 0.001)  tu ~ dgamma(0.001, 0.001)
        for (j in 1:10) { a[j] ~ dnorm(mu, tu) }  for (k in 1:20) { z[k] ~ dbern(0.1)  b[k] ~ dnorm(0, 1e-12) }
        for (i in 1:80) { y[i] ~ dnorm(a[g[i]] + inprod(X[i, ], z * b), tau) }"""
    found = draws(code, {"y": y, "g": group + 1, "X": generator.normal(size=(80, 20))}, "tu", seed) ** -0.5
    np.testing.assert_allclose(np.median(found, axis=1), 2.2e6, rtol=0.1)  # as without the indicators


@pytest.mark.parametrize("seed", SEEDS)
def test_a_decay_rate_in_seconds(seed):
    x = np.linspace(5e4, 1e6, 20)
    y = 100 * np.exp(-3e-6 * x) + 5 * np.random.default_rng(13).standard_normal(20)
    k, top = between(1.5e-6, 5e-6, 700), between(60, 150, 300)[:, None]
    squares = ((y - (top[..., None] * np.exp(-k[:, None] * x))) ** 2).sum(axis=2)
    weights = softmax(logsumexp(-10.001 * np.log(0.001 + squares / 2) - 5e-7 * top**2, axis=0))
    code = """top ~ dnorm(0, 1e-6)  k ~ dunif(0, 10)  tau ~ dgamma(0.001, 0.001)
        for (i in 1:20) { y[i] ~ dnorm(top * exp(-k * x[i]), tau) }"""
    assert_same_law("k", draws(code, {"x": x, "y": y}, "k", seed), k, weights)


@pytest.mark.parametrize("seed", SEEDS)
def test_two_sorted_times_under_vague_gamma_priors(seed):
    t = np.arange(1.0, 37)
    y = 1 - 0.04 * np.clip(t - 10, 0, 14) + np.random.default_rng(1).normal(0, 0.05, 36)
    begin, end = between(4, 15, 550), between(18, 31, 260)[:, None]
    u = np.clip(t, begin[:, None], end[..., None]) - begin[:, None]
    u -= u.mean(axis=2, keepdims=True)
    log_density = 200 * (u @ y) ** 2 / (u * u).sum(axis=2) - 0.5 * np.log((u * u).sum(axis=2)) - np.log(begin * end)
    code = """for (j in 1:2) { raw[j] ~ dgamma(0.001, 0.001) }  edge <- sort(raw)  begin <- edge[1]
        for (t in 1:36) { y[t] ~ dnorm(base + fall * (min(max(t, begin), edge[2]) - begin), 400) }
        base ~ dnorm(0, 1e-4)  fall ~ dnorm(0, 1e-4)"""
    assert_same_law("begin", draws(code, {"y": y}, "begin", seed), begin, softmax(logsumexp(log_density, axis=0)), 400)


def test_a_spread_does_not_collapse_where_only_some_effects_are_rescaled():
    code = """model { spread ~ dunif(0, 5)  gain[1] <- 0  for (k in 2:3) { gain[k] ~ dnorm(0, 1e-4) }
      for (s in 1:20) { base[s] ~ dnorm(0, 1e-4)  own[s, 1] <- 0  off[s, 1] <- 0
        for (k in 1:arms[s]) { hits[s, k] ~ dbin(ilogit(base[s] + own[s, k]), size[s]) }
        for (k in 2:arms[s]) {
          own[s, k] ~ dnorm(gain[k] + sum(off[s, 1:(k - 1)]) / (k - 1), 2 * (k - 1) / k / spread^2)
          off[s, k] <- own[s, k] - gain[k] } } }"""
    generator = np.random.default_rng(3)
    eta = generator.normal(-2.3, 0.6, (20, 1)) + np.array([0, 1, 1]) * generator.normal(0.6, 0.8, (20, 3))
    arms, size = np.where(np.arange(20) < 2, 3, 2), np.round(np.exp(generator.uniform(3, 7.3, 20))).astype(int)
    hits = np.where(np.arange(3) < arms[:, None], generator.binomial(size[:, None], 1 / (1 + np.exp(-eta))), np.nan)
    data, inits = {"arms": arms, "size": size, "hits": hits}, {"base": np.zeros(20), "spread": 0.5}
    for seed in range(1, 16):
        assert 0.7 < np.median(jags_model(code, data, inits, n_chains=1, seed=seed).sample("spread")["spread"]) < 0.9


@pytest.mark.parametrize("seed", SEEDS)
def test_a_top_that_is_made_of_rounding_errors_is_not_trusted(seed):
    """Below b = 1e-17, exp(b * t) - 1 is 0, and this Gompertz likelihood grows with a for ever."""
    t = np.log1p(18 * np.random.default_rng(5).exponential(size=60)) / 0.09
    a, b = between(-9, -2, 700), between(0.02, 0.2, 700)[:, None]
    hazard = np.exp(a) / b * np.expm1(b * t).sum(axis=1)[:, None]
    weights = softmax(logsumexp(60 * a + b * t.sum() - hazard - 0.0005 * a * a - 0.999 * np.log(b), axis=0))
    code = """a ~ dnorm(0, 0.001)  b ~ dgamma(0.001, 0.001)
        for (i in 1:60) { zero[i] ~ dpois(10000 - (a + b * t[i] - exp(a) / b * (exp(b * t[i]) - 1))) }"""
    assert_same_law("a", draws(code, {"t": t, "zero": np.zeros(60)}, "a", seed), a, weights, 400)


@pytest.mark.parametrize("seed", SEEDS)
def test_good_inits_are_not_left_for_the_top_where_latent_scores_shrink(seed):
    generator = np.random.default_rng(5)
    y = generator.normal(size=(100, 1)) * [1, 0.8, 0.7, 0.9, 0.6] + 0.6 * generator.normal(size=(100, 5))
    code = """for (j in 1:5) { load[j] ~ dnorm(0, 0.001) T(0, )  tau[j] ~ dgamma(1, 1) }
        for (i in 1:100) { f[i] ~ dnorm(0, 1)  for (j in 1:5) { y[i, j] ~ dnorm(load[j] * f[i], tau[j]) } }"""
    found = draws(code, {"y": y}, "load[1]", seed, {"load": np.ones(5), "tau": np.ones(5)})
    np.testing.assert_allclose(found.mean(axis=1), 1, atol=0.2)
