"""Predictive and prior draws of whole models. All data are synthetic."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

from pyjags_lite import JagsError, JagsWarning, jags_model, plots

X, Y = np.array([1.0, 2, 4, 5, 8, 10]), np.array([0.3, 0.9, 1.4, 2.6, 3.1, 4.8])
NEW = np.array([20.0, 30, 40])


def run(code, data, names=None, before=""):
    return jags_model(f"{before} model {{ {code} }}", data, seed=1).sample(names)


def expected(samples, data=None):
    return samples.predict(data, "y", expected=True, seed=1)["y"]


@pytest.fixture(scope="module")
def groups():
    code = """b ~ dnorm(0, 1)  for (j in 1:J) { a[j] ~ dnorm(5, 1) }
        for (i in 1:n) { y[i] ~ dnorm(a[site[i]] + b * dose[i], 1)  residual[i] <- y[i] - a[site[i]] }"""
    return run(code, {"y": Y, "dose": X, "site": list("pqrpqr"), "n": 6, "J": 3})


def test_a_table_of_new_rows_keeps_the_fitted_labels(groups):
    table = pd.DataFrame({"dose": [1, 2], "site": ["r", "q"], "y": [7, 7], "spare": 0})
    np.testing.assert_allclose(expected(groups, table), groups["a"][..., [2, 1]] + groups["b"][..., None] * [1, 2])


def test_a_new_group_is_drawn_from_its_prior(groups):
    old, new = expected(groups, {"dose": [0, 0], "site": ["p", "s"]}).reshape(-1, 2).T
    np.testing.assert_allclose(old, groups["a[1]"].ravel())
    assert stats.kstest(new, stats.norm(5).cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"doses": X}, "Did you mean dose"),
        ({"dose": NEW}, "the new dose has 3 rows, but site has 6"),
        ({"dose": [1], "site": [1]}, "has the number 1, but was fitted with the labels p, q, r"),
        ({"dose": [1], "site": ["P "]}, "almost the fitted 'p'"),
        ({"dose": ["low"], "site": ["p"]}, "fitted as numbers"),
        ({"dose": [], "site": []}, "no rows"),
        ({"dose": [[1, 2]], "site": ["p"]}, "has 2 dimensions"),
        ({"n": 7}, "out of range"),
    ],
)
def test_bad_new_data(groups, data, message):
    with pytest.raises(JagsError, match=message):
        groups.predict(data)


@pytest.mark.parametrize(
    ("before", "definition"),
    [
        ("", "for (i in 1:n) { z[i] <- x[i] - mean(x[]) }"),
        ("", "centre <- sum(x[1:n]) / n  for (i in 1:n) { z[i] <- x[i] - centre }"),
        ("", "z <- x - mean(x)"),
        ("data { for (i in 1:n) { z[i] <- x[i] - mean(x) } }", ""),
    ],
)
def test_centring_keeps_the_fitted_mean(before, definition):
    code = definition + " b ~ dnorm(mean(x), 1)  for (i in 1:n) { y[i] ~ dnorm(b * z[i], 1) }"
    samples = run(code, {"y": Y, "x": X, "n": 6}, "b", before)
    np.testing.assert_allclose(expected(samples, {"x": NEW, "n": 3}), samples["b"][..., None] * (NEW - X.mean()))
    assert abs(samples.prior("b", seed=1)["b"].mean() - X.mean()) < 5 / 4000**0.5


def test_a_loop_over_the_length_of_the_response():
    samples = run("b ~ dnorm(0, 1)  for (i in 1:length(y)) { y[i] ~ dnorm(b * x[i], 1) }", {"y": Y, "x": X})
    np.testing.assert_allclose(expected(samples), samples["b"][..., None] * X)
    np.testing.assert_allclose(expected(samples, {"x": NEW, "y": [None] * 3}), samples["b"][..., None] * NEW)
    np.testing.assert_allclose(expected(samples, {"x": NEW}), samples["b"][..., None] * NEW)


def test_a_new_row_has_a_new_latent_node():
    samples = run("for (i in 1:n) { e[i] ~ dnorm(0, 1)  y[i] ~ dnorm(x[i] + e[i], 9) }", {"y": Y, "x": X, "n": 6})
    np.testing.assert_allclose(expected(samples), X + samples["e"])
    assert stats.kstest((expected(samples, {"x": NEW}) - NEW).ravel(), "norm").pvalue > 1e-4


def test_new_visits_of_the_same_subjects_keep_their_effects():
    code = "for (i in 1:n) { b[i] ~ dnorm(w[i], 1)  for (j in 1:3) { y[i, j] ~ dnorm(b[i] + x[i, j], 9) } }"
    samples, x = run(code, {"y": Y.reshape(2, 3), "x": np.zeros((2, 3)), "w": [0, 0], "n": 2}), X.reshape(2, 3)
    np.testing.assert_allclose(expected(samples, {"x": x}), samples["b"][..., None] + x)
    assert stats.kstest(expected(samples, {"w": [9, 9]})[..., 0].ravel(), stats.norm(9).cdf).pvalue > 1e-4


def test_prior_draws_that_overflow_are_reported():
    samples = run("b ~ dnorm(0, 1.0E-6)  y ~ dpois(exp(b))", {"y": 3})
    with pytest.warns(JagsWarning, match="prior draws hold NaN"):
        samples.prior(seed=1)


def test_a_series_goes_on_from_its_fitted_states():
    code = "s[1] ~ dnorm(0, 1)  for (t in 2:T) { s[t] ~ dnorm(s[t - 1], 1) }  for (t in 1:T) { y[t] ~ dnorm(s[t], 1) }"
    samples = run(code, {"y": Y, "T": 6})
    forecast = expected(samples, {"T": 8})
    np.testing.assert_allclose(forecast[..., :6], samples["s"])
    assert stats.kstest(np.diff(forecast[..., 5:]).ravel(), "norm").pvalue > 1e-4


def test_an_autoregression_predicts_one_step_ahead():
    samples = run("r ~ dnorm(0, 1)  for (t in 2:6) { y[t] ~ dnorm(r * y[t - 1], 1) }", {"y": Y})
    np.testing.assert_allclose(expected(samples), samples["r"][..., None] * [np.nan, *Y[:-1]])


def test_a_matrix_of_counts():
    code = "p ~ ddirch(c(1, 1, 1))  for (i in 1:n) { y[i, ] ~ dmulti(p, size[i]) }"
    samples = run(code, {"y": [[1, 2, 0], [3, 1, 1]], "size": [3, 5], "n": 2})
    assert (samples.predict({"size": [4, 6, 9]}, seed=1)["y"].sum(axis=-1) == [4, 6, 9]).all()
    np.testing.assert_allclose(expected(samples), samples["p"][:, :, None] * [[3], [5]])
    assert (samples.prior("y", seed=1)["y"].sum(axis=-1) == [3, 5]).all()


def test_expected_values_are_the_means_of_the_replicates():
    laws = """dbern(p); dbin(p, 7); dpois(p); dnegbin(p, 3); dbetabin(p, 2, 5); dpick(p, 1, 4); dlnorm(p, 4); dexp(p)
        dunif(p, 3); dbeta(p, 2) T(,); dgamma(3, p); dgen.gamma(2, p, 3); dchisqr(p); dnchisqr(2, p); dweib(2, p)
        dpar(6, p); df(3, 20 + p); dnormmix(c(p, 3), c(1, 2), c(1, 3)); dt(p, 1, 9); ddexp(p, 1); dlogis(p, 1)
        dnorm(p, 2) T(0.8,); dnorm(p, 2) T(0, 1); dpois(p) T(1,); dcat(c(p, 1, 2)); dbin(p, 7) T(1, 3)
        dordered.logit(p, c(0, 1))""".replace("\n", ";").split(";")
    code = "p ~ dunif(0.4, 0.6)" + "".join(f"\ny[{i}] ~ {law}" for i, law in enumerate(laws, 1))
    y = [1] + [None] * (len(laws) - 1)
    samples = run(code, {"y": y}, "p")
    errors = (samples.predict(seed=1)["y"] - expected(samples)).reshape(4000, -1)
    assert np.abs(errors.mean(axis=0) / errors.std(axis=0)).max() < 5 / 4000**0.5


def test_prior_draws_ignore_the_response(groups):
    prior = groups.prior(seed=1)
    assert prior.variables == ["a", "b", "y"]
    assert stats.kstest(prior["y[2]"][0], stats.norm(5, 6**0.5).cdf).pvalue > 1e-4
    assert stats.kstest((prior["y[2]"] - prior["a[2]"] - 2 * prior["b"])[0], "norm").pvalue > 1e-4
    with pytest.raises(JagsError, match="no variable named c"):
        groups.prior("c")


def test_analysis_leaves_the_chains_alone():
    one, two = (jags_model("model { m ~ dnorm(0, 1)  y ~ dnorm(m, 1) }", {"y": 1}, seed=1) for _ in range(2))
    samples, _ = one.sample(), two.sample()
    samples.dic(), samples.log_marginal_likelihood()
    assert samples.predict()["y"].shape == (4, 1000)
    np.testing.assert_array_equal(one.sample().draws, two.sample().draws)


@pytest.fixture(scope="module")
def occupancy():
    code = """b ~ dnorm(0, 1)  p ~ dbeta(1, 1)  for (h in 1:2) { a[h] ~ dnorm(0, 1) }
        for (i in 1:n) {
          logit(psi[i]) <- a[habitat[i]] + b * (x[i] - mean(x))
          z[i] ~ dbern(psi[i])
          for (j in 1:2) { y[i, j] ~ dbern(z[i] * p * effort[i, j]) }
        }
        occupied <- sum(z)"""
    y = np.array([[0, 0], [0, 1], [0, np.nan], [1, 1], [0, 0], [1, 0]])
    data = {"y": y, "x": X, "habitat": list("fgfgfg"), "effort": np.ones((6, 2)), "n": 6}
    return run(code, data, ["a", "b", "psi", "occupied"])


def test_a_computed_variable_without_new_data_has_its_fitted_draws(occupancy):
    for name in "psi", "occupied":
        np.testing.assert_allclose(occupancy.predict(response=name)[name], occupancy[name])


def test_a_computed_variable_needs_only_its_own_covariates(occupancy):
    new = {"x": NEW / 10, "habitat": ["g"] * 3}
    psi = stats.logistic.cdf(occupancy["a[g]"][..., None] + occupancy["b"][..., None] * (NEW / 10 - X.mean()))
    np.testing.assert_allclose(occupancy.predict(new, "psi", expected=True)["psi"], psi)
    gaps = occupancy.predict(new, "occupied", seed=1)["occupied"] - psi.sum(axis=2)
    assert abs(gaps.mean()) < 4 * gaps.std() / np.sqrt(gaps.size)


def test_a_computed_variable_is_plotted_with_one_band(occupancy):
    ax = plots.regression(occupancy, "x", "psi", {"x": NEW, "habitat": ["f"] * 3}, ax=Figure().subplots())
    assert len(ax.collections) == len(ax.lines) == 1


def test_a_parameter_is_not_predicted(occupancy):
    with pytest.raises(JagsError, match="Choose from y, occupied, psi"):
        occupancy.predict(response="a")


def test_a_statistic_sees_the_gaps_of_the_data_in_each_replicate(occupancy):
    ax = plots.predictive_check(occupancy, statistic=np.nansum, ax=Figure().subplots())
    totals = np.nansum(occupancy.predict(seed=0)["y"] + 0 * occupancy.fit.observed()["y"], axis=(2, 3))
    assert ax.get_title().endswith(f"{(totals >= 4).mean():.3f}")
    with pytest.raises(JagsError, match="nanmean"):
        plots.predictive_check(occupancy, statistic=np.mean, ax=ax)
