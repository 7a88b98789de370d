"""Separate modes, plateaus and tails get their exact mass, from no initial values. All data are synthetic."""

import pickle

import numpy as np
import pytest
from sampler_harness import Exact, WrongPosterior, assert_mean, assert_same_law, between, fit, plan_of
from scipy import stats
from scipy.special import betaln, expit, gammaln, logsumexp, softmax

from pyjags_lite import JagsWarning, jags_model
from pyjags_lite.engine.chains import Chains
from pyjags_lite.samplers.modes import hops

HOPS = "hops between modes"
FAR_QUANTILES = (0.01, 0.2, 0.5, 0.8, 0.97, 0.99)
SITES = np.repeat([0, 1, 2, 3], [55, 28, 14, 3])
CASES = {
    "a root of either sign": Exact(
        "a ~ dnorm(2, 0.05)  y ~ dnorm(a * a, 25)",
        {"y": 30},
        {"a": between(-6, 6, 12_000)},
        lambda a: -0.025 * (a - 2) ** 2 - 12.5 * (a * a - 30) ** 2,
        HOPS,
    ),
    "modes of different shapes": Exact(
        "a ~ dnorm(1, 0.1)  b ~ dnorm(0, 0.1)  y[1] ~ dnorm(a * a, 4)  y[2] ~ dnorm(b * exp(a / 2), 4)",
        {"y": [9, 1]},
        {"a": between(-4, 4, 1600), "b": between(-8, 14, 2200)},
        lambda a, b: -0.05 * ((a - 1) ** 2 + b * b) - 2 * ((a * a - 9) ** 2 + (b * np.exp(a / 2) - 1) ** 2),
        HOPS,
    ),
    "a plateau beside summed-out nodes": Exact(
        "a ~ dnorm(0, 0.001)  b ~ dnorm(0, 0.001)"
        "for (i in 1:100) { z[i] ~ dbern(ilogit(a))  y[i] ~ dbin(ilogit(b) * z[i], 3) }",
        {"y": SITES},
        {"a": between(-3, 157, 8000), "b": between(-3, 1, 200)},
        lambda a, b: (
            sum(
                count * np.log(expit(a) * stats.binom.pmf(seen, 3, expit(b)) + expit(-a) * (seen == 0))
                for seen, count in enumerate(np.bincount(SITES))
            )
            - 0.0005 * (a * a + b * b)
        ),
        f"{HOPS}; summed out",
        quantiles=FAR_QUANTILES,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_hops_are_exact(name):
    CASES[name].check("auto")


def test_a_hop_that_forgets_a_components_volume_is_caught(monkeypatch):
    lay_out = hops.lay_out

    def planted(update, state, *rest):
        lay_out(update, state, *rest)
        tables = update.plan.record.components
        tables.log_peaks.of(state)[:] = np.log(tables.weights.of(state))

    monkeypatch.setattr(hops, "lay_out", planted)
    with pytest.raises(WrongPosterior):
        CASES["modes of different shapes"].check("auto")


def test_a_change_point_whose_last_value_means_no_change():
    y = np.random.default_rng(8).poisson(np.where(np.arange(1, 101) < 40, 3, 1.5))
    code = """k ~ dcat(rep(1, 100))  for (j in 1:2) { rate[j] ~ dgamma(0.001, 0.001) }
        for (i in 1:100) { y[i] ~ dpois(ifelse(i <= k, rate[1], rate[2])) }"""
    k, parts = np.arange(1, 101), [y.cumsum(), y.sum() - y.cumsum()]
    weights = softmax(
        sum(gammaln(0.001 + s) - (0.001 + s) * np.log(0.001 + n) for s, n in zip(parts, (k, 100 - k), strict=True))
    )
    draws = fit(code, {"y": y}, "auto", HOPS).sample("k", 30_000)["k"]
    assert_same_law("k", draws, k, weights)
    assert_mean("P(k = 100)", draws == 100, weights[-1], weights[-1] * (1 - weights[-1]), 1000)


@pytest.mark.parametrize("sd", [0.1, 0.7])
def test_a_knot_that_must_move_with_the_height(sd):
    x = np.arange(1, 25)
    y = 8 + np.where(x < 15, 0.5, 1.2) * (x - 15) + np.random.default_rng(3).normal(0, sd, 24)
    code = """knot ~ dcat(rep(1, 24))  top ~ dnorm(0, 1e-4)  for (j in 1:2) { slope[j] ~ dnorm(0, 1e-4) }
        for (i in 1:24) { y[i] ~ dnorm(top + slope[1 + (i > knot)] * (i - knot), 1 / sd^2) }"""
    designs = [np.c_[np.ones(24), np.minimum(x - k, 0), np.maximum(x - k, 0)] for k in x]
    weights = softmax([stats.multivariate_normal.logpdf(y, cov=1e4 * d @ d.T + sd**2 * np.eye(24)) for d in designs])
    draws = fit(code, {"y": y, "sd": sd}, "auto", n_chains=4).sample("knot", 5000)["knot"]
    assert_mean("the knot", draws, weights @ x, weights @ (x - weights @ x) ** 2 + 1e-4, 1000)


CLUSTERS = np.r_[np.random.default_rng(3).normal(50, 4, 95), np.random.default_rng(4).normal(85, 4, 175)]
MIXTURE = """w[1:2] ~ ddirch(c(first, 1))  for (k in 1:2) { mu[k] ~ dnorm(70, 1e-3)  tau[k] ~ dgamma(0.01, 0.01) }
    for (i in 1:270) { y[i] ~ dnorm(mu[z[i]], tau[z[i]])  z[i] ~ dcat(w[]) }"""


@pytest.mark.parametrize("first", [3, 9])
def test_labellings_get_the_mass_that_the_prior_gives_them(first):
    share = expit(betaln(first + 175, 96) - betaln(first + 95, 176))
    samples = fit(MIXTURE, {"y": CLUSTERS, "first": first}, "auto", HOPS).sample("mu", 10_000)
    assert_mean("P(mu[1] > 70)", samples["mu[1]"] > 70, share, share * (1 - share), 1000)
    assert samples.survey.modes[0].share == pytest.approx(share, abs=0.03)
    assert "mu[1] = 8" in samples.survey.modes[0].where


def test_pure_label_switching_is_reported_and_not_mixed():
    model = fit(MIXTURE, {"y": CLUSTERS, "first": 1}, "auto", n_chains=4)
    verdict = (samples := model.sample("mu")).convergence()
    assert HOPS not in plan_of(model) and np.ptp(samples["mu[1]"]) < 10
    assert verdict and "can be exchanged" in verdict.message


def test_the_tail_of_a_gamma_precision():
    generator = np.random.default_rng(60)
    y = 1e4 * (10 + np.cumsum(0.7 * generator.standard_normal(60)) + generator.standard_normal(60))
    code = """to ~ dgamma(0.001, 0.001)  ts ~ dgamma(0.001, 0.001)  x[1] ~ dnorm(0, 1e-14)
        for (t in 2:60) { x[t] ~ dnorm(x[t - 1], ts) }  for (t in 1:60) { y[t] ~ dnorm(x[t], to) }"""
    a, b = np.meshgrid(grid := between(-23, 12, 700), grid, indexing="ij")
    mean, variance, log_density = 0, 1e14 - np.exp(-b), 0.001 * (a + b - np.exp(a) - np.exp(b))
    for value in y:  # a Kalman filter
        total = variance + np.exp(-b) + np.exp(-a)
        log_density -= 0.5 * (np.log(total) + (value - mean) ** 2 / total)
        gain = 1 - np.exp(-a) / total
        mean, variance = mean + gain * (value - mean), gain * np.exp(-a)
    share = softmax(logsumexp(log_density, axis=1))[grid > -15].sum()
    draws = fit(code, {"y": y}, "auto", HOPS).sample("to", 20_000)["to"]
    assert 0.01 < share < 0.02
    assert_mean("the tail", np.log(draws) > -15, share, share * (1 - share), 2000)


def test_given_inits_choose_among_modes_that_have_mass():
    code, data = f"model {{ {MIXTURE} }}", {"y": CLUSTERS, "first": 1}
    model = jags_model(code, data, [{"mu": [40, 90]}, {"mu": [90, 40]}], n_chains=2, seed=1)
    np.testing.assert_allclose(model.sample("mu", 100)["mu[1]"].mean(axis=1), [50, 85], atol=2)


def test_inits_that_lead_nowhere_are_named_and_left():
    code = "model { a ~ dnorm(5, 4)  y ~ dnorm(a * a, 25) }"
    with pytest.warns(JagsWarning, match=r"initial values of chain 2 lead to a local mode.* near a = 5\.4"):
        model = jags_model(code, {"y": 30}, [{"a": 4}, {"a": -4}], n_chains=2, seed=1)
    assert model.sample("a")["a"].min() > 5


def test_a_copy_with_hops_continues_exactly():
    model = fit(MIXTURE, {"y": CLUSTERS, "first": 3}, "auto", HOPS)
    model.adapt(60)
    copy = pickle.loads(pickle.dumps(model))
    whole, parts = model.sample("mu", 100), [copy.sample("mu", 50) for _ in range(2)]
    np.testing.assert_array_equal(whole.draws, np.concatenate([part.draws for part in parts], axis=1))
    assert parts[0].survey == whole.survey


@pytest.mark.parametrize("seed", range(1, 5))
def test_two_peaks_in_a_spectrum(seed):
    x, grid = np.linspace(400, 700, 151), between(400, 700, 3000)
    shapes = np.exp(-0.5 * ((x - grid[:, None]) / 3) ** 2)
    y = 60 * shapes[2560] + 57 * shapes[860] + 10 * np.random.default_rng(2).normal(size=151)
    precisions = 0.01 * (shapes**2).sum(axis=1) + 1e-6
    weights = softmax(0.5 * (0.01 * shapes @ y) ** 2 / precisions - 0.5 * np.log(precisions))
    code = """model { c ~ dunif(400, 700)  h ~ dnorm(0, 1e-6)
        for (i in 1:151) { y[i] ~ dnorm(h * exp(-0.5 * ((x[i] - c) / 3)^2), 0.01) } }"""
    share, draws = weights[grid > 550].sum(), jags_model(code, {"x": x, "y": y}, seed=seed).sample("c", 3000)["c"]
    assert 0.005 < share < 0.995
    assert_mean("P(c > 550)", draws > 550, share, share * (1 - share), 500)


def test_modes_of_equal_height_that_are_no_relabelling():
    """Two stations on a line cannot tell on which side of it a source lies."""
    code = """x ~ dnorm(0, 1e-8)  y ~ dnorm(0, 1e-8)
        for (i in 1:2) { d[i] ~ dnorm(sqrt((x - 400 * (i - 1))^2 + (y - 300 * (i - 1))^2), 0.01) }"""
    draws = fit(code, {"d": [540, 280]}, "auto", HOPS).sample(["x", "y"], 5000)
    assert_mean("one side", 4 * draws["y"] > 3 * draws["x"], 0.5, 0.25, 500)


@pytest.mark.parametrize("seed", range(1, 5))
def test_inits_at_the_data_do_not_hide_the_mode_at_the_prior(seed):
    y, mu = 1500 + 14 * stats.norm.ppf(between(0, 1, 25)), between(-500, 1600, 8400)
    weights = softmax(-5e-5 * mu**2 - 12.501 * np.log(0.001 + 12.5 * ((mu - 1500) ** 2 + y.var())))
    code = "model { mu ~ dnorm(0, 1e-4)  tau ~ dgamma(0.001, 0.001)  for (i in 1:25) { y[i] ~ dnorm(mu, tau) } }"
    draws, share = (
        jags_model(code, {"y": y}, {"mu": 1500, "tau": 0.01}, seed=seed).sample("mu")["mu"],
        weights[mu < 1000].sum(),
    )
    assert_mean("P(mu < 1000)", draws < 1000, share, share * (1 - share), 200)


def test_inits_in_a_mode_too_light_for_the_mixture_do_not_trap_a_chain():
    code = "model { a ~ dnorm(1, 1)  y ~ dnorm(a * a, 25) }"  # the negative root has 2e-5 of the mass
    assert (jags_model(code, {"y": 30}, {"a": -5}, seed=1).sample("a")["a"] > 0).mean() > 0.99


def test_an_interrupted_warm_up_is_finished_by_the_next(monkeypatch):
    model, window = (
        jags_model("model { a ~ dnorm(1, 0.1)  y ~ dnorm(a * a, 25) }", {"y": 9}, n_adapt=0, seed=1),
        Chains.run_window,
    )

    def interrupted(chains, *arguments):
        if chains.iteration:
            raise KeyboardInterrupt
        return window(chains, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Chains, "run_window", interrupted)
        model.adapt(1000)
    model.adapt(1000)
    assert HOPS in plan_of(model)
