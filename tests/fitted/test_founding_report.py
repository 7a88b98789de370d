"""The founding report's two models on the synthetic stand-in data. Exact figures are by quadrature over sigma."""

import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pyjags_lite import bayes_factor, compare, jags_model, savage_dickey

MODELS = Path(__file__).parents[2] / "models"
DATA = pd.read_csv(MODELS / "ern_anxiety_standin.csv").rename(columns={"ern_mean": "ern"}).to_dict("list") | {"n": 81}
EXACT = {
    1: {"marginal": -164.8091, "looic": 320.41, "se": 11.70, "waic": 320.39, "deviance": 317.62},
    2: {"marginal": -166.136, "looic": 321.95, "se": 11.66, "waic": 321.92, "deviance": 318.24},
}
PRINTED = {  # mean, sd and 95% HDI
    1: {"beta0": (-0.94, 0.19, -1.32, -0.56), "beta1": (-0.33, 0.19, -0.70, 0.05)},
    2: {"beta0": (-1.08, 0.35, -1.75, -0.36), "beta1": (-0.34, 0.19, -0.72, 0.03), "beta2": (0.19, 0.41, -0.61, 1.01)},
}


@cache
def fitted(number, names=("beta1",), n_iter=20_000):
    model = jags_model(MODELS / f"ern_model{number}.bug", DATA, n_chains=2, seed=1)
    return model.sample(names, n_iter, n_burnin=10_000)


@pytest.mark.parametrize("number", [1, 2])
def test_the_bayesian_tables(number):
    summary = fitted(number, tuple(PRINTED[number]), 100_000).summary()
    for name, (mean, sd, low, high) in PRINTED[number].items():
        assert summary.loc[name, ["mean", "sd"]].tolist() == pytest.approx([mean, sd], abs=0.02)
        assert summary.loc[name, ["hdi_low", "hdi_high"]].tolist() == pytest.approx([low, high], abs=0.05)


@pytest.mark.parametrize("number", [1, 2])
def test_criteria_with_only_beta1_monitored(number):
    samples, exact = fitted(number), EXACT[number]
    loo, dic = samples.loo(), samples.dic()
    assert (loo.ic, loo.se, samples.waic().ic) == pytest.approx((exact["looic"], exact["se"], exact["waic"]), abs=0.3)
    assert list(loo.pointwise.index) == [f"ern[{i}]" for i in range(1, 82)] and not loo.note
    assert dic.mean_deviance == pytest.approx(exact["deviance"], abs=0.3)
    assert dic.penalty == pytest.approx(number + 2, abs=0.35)
    assert samples.log_marginal_likelihood().value == pytest.approx(exact["marginal"], abs=0.02)


def test_bayes_factor():
    assert bayes_factor(fitted(1), fitted(2)).value == pytest.approx(3.769, rel=0.03)
    ratio = savage_dickey(fitted(2, ("beta2",)), "beta2")
    assert abs(ratio.value - 3.769) < 5 * ratio.error
    assert list(compare({"two": fitted(2), "one": fitted(1)}).index) == ["one", "two"]


def test_prediction_of_an_unnamed_mean():
    samples, grid = fitted(1, ("beta0", "beta1", "sigma"), 1000), np.linspace(-2, 2, 5)
    line = samples["beta0"][..., None] + samples["beta1"][..., None] * grid
    np.testing.assert_allclose(samples.predict({"anxiety": grid, "n": 5}, expected=True)["ern"], line)
    noise = (samples.predict({"anxiety": grid}, seed=1)["ern"] - line) / samples["sigma"][..., None]
    np.testing.assert_allclose(np.cov(noise.reshape(-1, 5).T), np.eye(5), atol=5 * np.sqrt(2 / 2000))


def test_pickled_samples_keep_their_model():
    samples = fitted(1)
    before = samples.loo().ic, samples.predict(seed=1).draws
    copy = pickle.loads(pickle.dumps(samples))
    assert copy.loo().ic == before[0]
    np.testing.assert_array_equal(copy.predict(seed=1).draws, before[1])


def test_arviz_gets_every_group():
    data = fitted(1).to_arviz(log_likelihood=True, predictive=True, observed=True)
    assert data.log_likelihood["ern"].shape == data.posterior_predictive["ern"].shape == (2, 2000, 81)
    np.testing.assert_array_equal(data.observed_data["ern"], DATA["ern"])
