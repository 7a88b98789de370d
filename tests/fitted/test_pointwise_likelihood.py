"""Likelihoods and marginal likelihoods of whole models, against SciPy and quadrature. All data are synthetic."""

import numpy as np
import pytest
from scipy import special, stats

from pyjags_lite import JagsError, jags_model

Y = np.array([0.3, 1.9, -0.4, 2.6, 1.1, 0.8, 3.0, -0.2])
TIMES, LIMIT = np.array([0.4, np.nan, 1.3, 0.2, np.nan, 0.9, 1.7, 0.1, np.nan, 0.6]), 2.0


def run(code, data, names=None):
    return jags_model(f"model {{ {code} }}", data, seed=1).sample(names)


def terms(samples, conditional=False):
    return samples.fit.log_likelihood(None, conditional)


def assert_matches_quadrature(samples, grid, prior, likelihoods):
    """``likelihoods`` is (grid point, observation)."""
    joint = prior * likelihoods.prod(axis=1) * (grid[1] - grid[0])
    left_out = joint.sum() / (joint[:, None] / likelihoods).sum(axis=0)
    np.testing.assert_allclose(samples.loo().pointwise, -2 * np.log(left_out), atol=0.1)
    marginal = samples.log_marginal_likelihood()
    assert marginal.error < 0.01 and abs(marginal.value - np.log(joint.sum())) < 5 * marginal.error + 1e-4


def test_missing_responses_have_no_term():
    y = np.where(np.isin(np.arange(8), [1, 5]), np.nan, Y)
    samples = run("m ~ dnorm(0, 1)  for (i in 1:8) { y[i] ~ dnorm(m, 0.5) }", {"y": y}, "m")
    assert list(samples.loo().pointwise.index) == [f"y[{i}]" for i in (1, 3, 4, 5, 7, 8)]
    grid = np.linspace(-5, 5, 2001)
    likelihoods = stats.norm.pdf(y[~np.isnan(y)], grid[:, None], 2**0.5)
    assert_matches_quadrature(samples, grid, stats.norm.pdf(grid), likelihoods)
    assert samples.dic().penalty == pytest.approx(3 / 4, abs=0.1)  # the data's share of the posterior precision


@pytest.mark.parametrize(
    "row", ["t[i] ~ dexp(rate)  over[i] ~ dinterval(t[i], 2)", "t[i] ~ dexp(rate) C(2 * over[i],)"]
)
def test_censored_rows_count_by_their_probability(row):
    samples = run(f"rate ~ dgamma(2, 2)  for (i in 1:10) {{ {row} }}", {"t": TIMES, "over": np.isnan(TIMES)}, "rate")
    grid = np.linspace(1e-4, 5, 5000)
    rate = grid[:, None]
    likelihoods = np.where(np.isnan(TIMES), np.exp(-rate * LIMIT), rate * np.exp(-rate * TIMES))
    assert list(samples.fit.observed()) == ["t"]
    assert_matches_quadrature(samples, grid, stats.gamma.pdf(grid, 2, scale=0.5), likelihoods)
    assert samples.dic().penalty == pytest.approx((np.nansum(TIMES) + 6) / (np.nansum(TIMES) + 8), abs=0.15)
    below = (samples.predict(seed=1)["t"] < LIMIT).mean(axis=(0, 1))  # replicates are not censored
    np.testing.assert_allclose(below, 1 - np.exp(-LIMIT * samples["rate"]).mean(), atol=0.04)


def test_a_censored_covariate_counts_by_its_probability():
    code = "r ~ dgamma(2, 2)  for (i in 1:10) { t[i] ~ dexp(r)  over[i] ~ dinterval(t[i], 2)  y[i] ~ dnorm(t[i], 1) }"
    samples = run(code, {"t": TIMES, "over": np.isnan(TIMES), "y": np.nan_to_num(TIMES, nan=3)}, "r")
    np.testing.assert_allclose(samples.fit.log_likelihood("t", False).pointwise[..., 1], -LIMIT * samples["r"])


def test_intervals_alone_are_the_response():
    y = np.array([0, 1, 2, 1, 2])
    code = "m ~ dnorm(0, 1)  for (i in 1:5) { z[i] ~ dnorm(m, 1)  y[i] ~ dinterval(z[i], cuts) }"
    samples, edges = run(code, {"y": y, "cuts": [0, 1]}, "m"), np.array([-np.inf, 0, 1, np.inf])
    chances = np.diff(stats.norm.cdf(edges - samples["m"][..., None]))
    np.testing.assert_allclose(terms(samples).pointwise, np.log(chances[..., y]), rtol=1e-6)
    assert terms(samples).names[0] == "y[1]"
    assert (samples.predict(seed=1)["y"] == 2).mean() == pytest.approx(chances[..., 2].mean(), abs=0.02)


def test_a_mixture_is_summed_out():
    code = "m[1] <- 0  m[2] ~ dnorm(2, 1)  for (i in 1:8) { z[i] ~ dcat(c(0.3, 0.7))  y[i] ~ dnorm(m[z[i]], 1) }"
    samples, grid = run(code, {"y": Y}, ["m", "z"]), np.linspace(-5, 8, 2001)
    likelihoods = 0.3 * stats.norm.pdf(Y) + 0.7 * stats.norm.pdf(Y, grid[:, None])
    assert_matches_quadrature(samples, grid, stats.norm.pdf(grid, 2), likelihoods)
    assert "z were summed out" in samples.loo().note
    means = np.where(samples["z"] == 1, 0, samples["m[2]"][..., None])
    np.testing.assert_allclose(terms(samples, conditional=True).pointwise, stats.norm.logpdf(Y, means))
    assert "conditional on the latent nodes of z" in samples.waic(conditional=True).note


def test_a_node_shared_by_visits_is_summed_out_given_the_other_visits():
    y = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 0, 0]])
    code = "p ~ dbeta(2, 2)  for (i in 1:4) { z[i] ~ dbern(0.6)  for (j in 1:3) { y[i, j] ~ dbern(z[i] * p) } }"
    samples = run(code, {"y": y}, "p")
    p = samples["p"][..., None, None]
    visits, others_empty = np.where(y, p, 1 - p), y.sum(axis=1, keepdims=True) == y
    site = 0.6 * visits.prod(axis=-1, keepdims=True)
    exact = (site + 0.4 * (others_empty & (y == 0))) / (site / visits + 0.4 * others_empty)
    np.testing.assert_allclose(terms(samples).pointwise, np.log(exact).reshape(4, 1000, 12, order="F"))


def test_a_hidden_markov_chain_is_summed_out():
    code = """m ~ dnorm(2, 1)  z[1] ~ dbern(0.5)
        for (t in 2:8) { z[t] ~ dbern(0.2 + 0.7 * z[t - 1]) }  for (t in 1:8) { y[t] ~ dnorm(m * z[t], 1) }"""
    samples, grid = run(code, {"y": Y}, "m"), np.linspace(-5, 8, 1001)
    paths = np.indices((2,) * 8).reshape(8, -1).T
    prior = 0.5 * stats.bernoulli.pmf(paths[:, 1:], 0.2 + 0.7 * paths[:, :-1]).prod(axis=1)
    each = stats.norm.pdf(Y, grid[:, None, None] * paths)
    joint = (stats.norm.pdf(grid, 2) * (grid[1] - grid[0]))[:, None] * prior * each.prod(axis=2)
    marginal = samples.log_marginal_likelihood()
    assert abs(marginal.value - np.log(joint.sum())) < 5 * marginal.error
    each = stats.norm.pdf(Y, samples["m"][0, :5, None, None] * paths)
    weights = (prior * each.prod(axis=2))[..., None]
    exact = np.log(weights.sum(axis=1) / (weights / each).sum(axis=1))
    np.testing.assert_allclose(terms(samples).pointwise[0, :5], exact)


def test_continuous_latent_nodes_are_named():
    samples = run("m ~ dnorm(0, 1)  for (i in 1:8) { b[i] ~ dnorm(m, 4)  y[i] ~ dnorm(b[i], 1) }", {"y": Y})
    assert "conditional on the latent nodes of b" in samples.waic().note


@pytest.mark.parametrize("law", ["dmnorm(m, inverse(S))", "dmnorm.vcov(m, S)"])
def test_a_vector_with_gaps_counts_by_what_was_seen(law):
    y, covariance = np.array([[0.5, 1, 2], [1, np.nan, 0], [np.nan, 0.2, np.nan]]), np.eye(3) + 0.5
    code = f"for (k in 1:3) {{ m[k] ~ dnorm(0, 1) }}  for (i in 1:3) {{ y[i, 1:3] ~ {law} }}"
    samples = run(code, {"y": y, "S": covariance}, "m")
    for row, seen in enumerate(~np.isnan(y)):
        exact = stats.multivariate_normal(y[row, seen], covariance[np.ix_(seen, seen)]).logpdf(samples["m"][..., seen])
        np.testing.assert_allclose(terms(samples).pointwise[..., row], exact)
    assert terms(samples).names == ("y[1,1:3]", "y[2,1:3]", "y[3,2]")
    assert np.isfinite(samples.dic().ic)


def test_marginal_likelihood_on_a_simplex():
    y, alpha = np.array([5, 1, 3]), np.array([1, 2, 0.5])
    samples = run("p ~ ddirch(alpha)  y ~ dmulti(p, 9)", {"y": y, "alpha": alpha})
    marginal = samples.log_marginal_likelihood()
    assert abs(marginal.value - stats.dirichlet_multinomial.logpmf(y, alpha, 9)) < 5 * marginal.error
    np.testing.assert_allclose(samples.predict(expected=True)["y"], 9 * samples["p"])


def test_a_model_with_only_discrete_parameters_is_exact():
    samples = run("z ~ dbern(0.3)  y ~ dnorm(z, 1)", {"y": 0.2})
    exact = special.logsumexp(stats.norm.logpdf(0.2, [0, 1]), b=[0.7, 0.3])
    assert samples.log_marginal_likelihood().value == pytest.approx(exact)


def test_large_fits_are_thinned_consistently(monkeypatch):
    monkeypatch.setattr("pyjags_lite.fitted.fitted._MOST_VALUES", 12_000)
    samples = run("m ~ dnorm(0, 1)  for (i in 1:8) { y[i] ~ dnorm(m, 1) }", {"y": Y})
    np.testing.assert_allclose(terms(samples).pointwise, stats.norm.logpdf(Y, samples["m"][:, ::3, None]))
    np.testing.assert_array_equal(samples.predict().iterations, samples.iterations[::3])


def test_refusals_give_the_reason():
    flat = run("m ~ dflat()  for (i in 1:8) { y[i] ~ dnorm(m, 1) }", {"y": Y})
    for call in flat.log_marginal_likelihood, flat.prior:
        with pytest.raises(JagsError, match="m has the improper prior dflat"):
            call()
    assert flat.predict(expected=True)["y"].shape == (4, 1000, 8)
    total = run("a ~ dnorm(0, 1)  b ~ dnorm(0, 1)  s ~ dsum(a, b)", {"s": 1})
    with pytest.raises(JagsError, match="s constrains other nodes through dsum"):
        total.loo()
    marginal = total.log_marginal_likelihood()
    assert abs(marginal.value - stats.norm.logpdf(1, 0, 2**0.5)) < 5 * marginal.error
    with pytest.raises(JagsError, match="n cannot be summed out"):
        run("n ~ dpois(500)  y ~ dnorm(pow(n, 1.1), 0.001)", {"y": 900}).log_marginal_likelihood()
