"""Counts with a given total keep moving when data pin the one that balances them."""

import numpy as np
import pytest
from judge import ess
from sampler_harness import Calibration
from scipy import stats

from pyjags_lite import jags_model
from pyjags_lite.samplers import planner

MODELS = {
    "multinomial": "x[1:4] ~ dmulti(rate, 30)",
    "observed sum": "for (k in 1:4) { x[k] ~ dpois(rate[k]) }  total ~ sum(x)",
}


@pytest.mark.parametrize("samplers", ["auto", "gibbs"])
@pytest.mark.parametrize("prior", MODELS)
def test_the_others_are_multinomial_when_one_count_is_pinned(prior, samplers):
    code = f"model {{ {MODELS[prior]}  pinned ~ dbern(x[4] == 6) }}"
    data = {"rate": [2.0, 5.0, 9.0, 10.0], "pinned": 1, "total": 30}
    model = jags_model(code, data, n_chains=2, seed=1, samplers=samplers)
    assert "exchange" in set(model.samplers()["method"])
    x = model.sample("x", 20_000)["x"]
    assert (x[..., 3] == 6).all() and (x.sum(axis=-1) == 30).all()
    for k, rate in enumerate(data["rate"][:3]):
        exact = stats.binom(24, rate / 16)
        for cut in exact.ppf([0.1, 0.5, 0.9]):
            below = (x[..., k] <= cut).astype(float)
            assert ess(below) > 2000
            assert abs(below.mean() - exact.cdf(cut)) < 5 * below.std() / np.sqrt(ess(below))


def counts_with_a_total(g, n):
    rate = g.gamma(3, 1, n)
    x = g.poisson(rate[:, None] * [1, 2, 0.5, 1])
    return {"rate": rate, "x": x}, {"total": x.sum(axis=1), "y": g.normal(x[:, :2], 2), "w": [1, 2, 0.5, 1]}


@pytest.mark.parametrize("samplers", ["auto", "gibbs"])
def test_ranks_are_uniform_when_exchanges_do_most_of_the_moving(samplers, monkeypatch):
    monkeypatch.setattr(planner, "GIBBS_PASSES", [*planner.GIBBS_PASSES, *9 * [planner._exchange]])
    code = """rate[r] ~ dgamma(3, 1)  for (k in 1:4) { x[r, k] ~ dpois(rate[r] * w[k]) }  total[r] ~ sum(x[r, ])
    for (k in 1:2) { y[r, k] ~ dnorm(x[r, k], 0.25) }"""
    Calibration(code, counts_with_a_total, "exchange", "exchange", replicates=1500).check(samplers)


def test_gradient_chains_cross_a_valley_of_zero_density():
    code = "model { v ~ dgamma(1.5, 1)  for (i in 1:3) { y[i] ~ dpar(abs(log(v)), 0.2) } }"
    v = np.linspace(1e-6, 40, 2_000_000)
    density = stats.gamma(1.5).pdf(v) * stats.pareto(abs(np.log(v)), scale=0.2).pdf(1.5) ** 3
    model = jags_model(code, {"y": [1.5] * 3}, seed=1)
    assert list(model.samplers()["method"])[-1] == "Hamiltonian"
    below = (model.sample("v", 30_000)["v"] < 1).astype(float)
    assert ess(below) > 1000
    assert abs(below.mean() - density[v < 1].sum() / density.sum()) < 5 * below.std() / np.sqrt(ess(below))
