"""WinBUGS's DIC, whose penalty is the mean deviance less the deviance at the means. All data are synthetic."""

import numpy as np
import pytest
from scipy import stats

from pyjags_lite import JagsError, JagsWarning, jags_model

Y = np.array([0.3, 0.9, np.nan, 2.6, 3.1, 4.8])


def test_the_means_are_those_of_the_stochastic_nodes_as_written():
    code = """model {
      a[1] <- 0  a[2] ~ dnorm(0, 0.1)  sigma ~ dunif(0, 10)  spread ~ dexp(1)
      for (i in 1:6) { e[i] ~ dnorm(0, spread)  y[i] ~ dnorm(a[g[i]] + e[i], 1 / sigma^2) }
    }"""
    group = np.repeat([1, 2], 3)
    samples = jags_model(code, {"y": Y, "g": group}, seed=1).sample(["a", "e", "sigma", "deviance"])
    means = {name: draws.mean(axis=(0, 1)) for name, draws in dict(samples).items()}
    at_means = -2 * np.nansum(stats.norm.logpdf(Y, means["a"][group - 1] + means["e"], means["sigma"]))
    dic = samples.dic(penalty="plugin")
    assert dic.penalty == pytest.approx(means["deviance"] - at_means)
    assert f"mean deviance {means['deviance']:.2f}" in repr(dic)


def test_a_discrete_node_has_no_mean_to_plug_in():
    samples = jags_model("model { z ~ dbern(0.5)  y ~ dnorm(z, 1) }", {"y": 1}, seed=1).sample()
    with pytest.raises(JagsError, match="z cannot be plugged in, because it is discrete"):
        samples.dic(penalty="plugin")


def test_a_note_says_when_an_imputed_covariate_is_counted():
    code = "model { b ~ dnorm(0, 1)  for (i in 1:6) { x[i] ~ dnorm(2, 1)  y[i] ~ dnorm(b * x[i], 1) } }"
    samples = jags_model(code, {"x": Y, "y": np.arange(6)}, seed=1).sample()
    assert "observations of x, y together" in samples.dic(penalty="plugin").note
    assert "together" not in samples.dic("y", "plugin").note


def test_a_series_keeps_its_first_value_and_has_its_gap_filled():
    code = "model { b ~ dnorm(0, 1)  for (t in 2:6) { y[t] ~ dnorm(b * y[t - 1], 1) } }"
    samples = jags_model(code, {"y": Y}, seed=1).sample(["b", "y", "deviance"])
    y = samples["y"].mean(axis=(0, 1))
    at_means = -2 * np.nansum(stats.norm.logpdf(Y[1:], samples["b"].mean() * y[:-1]))
    assert samples.dic(penalty="plugin").penalty == pytest.approx(samples["deviance"].mean() - at_means)


def test_under_the_zeros_trick_only_the_divergence_fails_and_says_so():
    code = "model { mu ~ dnorm(0, 1.0E-4)  for (i in 1:6) { zeros[i] ~ dpois((y[i] - mu)^2 / 2 + 1000) } }"
    samples = jags_model(code, {"y": np.arange(6), "zeros": np.zeros(6)}, seed=1).sample()
    assert samples.dic(penalty="plugin").penalty == pytest.approx(1, abs=0.2)  # five Monte Carlo errors
    with pytest.warns(JagsWarning, match="zeros or ones trick"):
        assert samples.dic().penalty < 0.1


def test_numbered_scalars_are_plugged_in_and_predicted_by_their_own_names():
    lines = [f"b{i} ~ dnorm(0, 1)  m{i} <- 2 * b{i}  y{i} ~ dnorm(m{i}, 1)" for i in range(1, 31)]
    model = jags_model(f"model {{ {' '.join(lines)} }}", {f"y{i}": i % 3 for i in range(1, 31)}, seed=1)
    samples = model.sample(["m7"])
    np.testing.assert_allclose(samples.predict(response="m7")["m7"], samples["m7"])
    assert samples.dic(penalty="plugin").penalty == pytest.approx(30 * 4 / 5, abs=0.7)  # five Monte Carlo errors
