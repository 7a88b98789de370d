"""Replicates are censored as the data were. All data are synthetic."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

from pyjags_lite import jags_model, plots

N = 3000
_rng = np.random.default_rng(1)
TIMES, FOLLOW_UP = _rng.exponential(size=N), _rng.exponential(2, size=N)
BY_INTERVAL = "late[i] ~ dinterval(t[i], limit[i])  t[i] ~ dexp(rate)"


def fit(body, data):
    """The rate is all but known, so that the replicates' law is too."""
    code = f"model {{ for (i in 1:{len(data['t'])}) {{ {body} }}  rate ~ dgamma(1e8, 1e8) }}"
    return jags_model(code, data, n_chains=1, n_adapt=100, seed=1).sample("rate", 200)


def replicates(samples):
    return samples.fit.as_observed("t", samples.predict(response="t", seed=1)["t"][0], np.random.default_rng(2))


def right_censored(limit, filled=None):
    late = TIMES > limit
    return {
        "t": np.where(late, np.nan, TIMES),
        "late": late,
        "limit": limit if filled is None else np.where(late, limit, filled),
    }


@pytest.mark.parametrize("limit", [np.ones(N), FOLLOW_UP, np.where(np.arange(N) % 2, 0.5, 20)])
def test_each_row_is_censored_at_its_own_limit(limit):
    samples = fit(BY_INTERVAL, right_censored(limit))
    whole = samples.predict(response="t", seed=1)["t"][0]
    np.testing.assert_array_equal(replicates(samples), np.where(whole > limit, np.nan, whole))


@pytest.mark.parametrize(
    ("body", "filled"),
    [
        (BY_INTERVAL, TIMES),
        (BY_INTERVAL, TIMES + 1),
        (BY_INTERVAL, 2 * TIMES),
        (BY_INTERVAL, np.ceil(TIMES)),
        (BY_INTERVAL, 1000),
        ("t[i] ~ dexp(rate) I(limit[i], 1000)", 0),
        ("late[i] ~ dinterval(log(t[i]), log(limit[i]))  t[i] ~ dexp(rate)", 1000),
        ("late[i] ~ dbern(step(t[i] - limit[i]))  t[i] ~ dexp(rate)", 1000),
        ("t[i] ~ dexp(rate) I(limit[i], )", 0),
        ("t[i] ~ dexp(rate) C(limit[i], )", 0),
    ],
)
def test_limits_that_were_only_filled_in_are_estimated(body, filled):
    found = replicates(fit(body, right_censored(FOLLOW_UP, filled)))
    # An event comes first with probability 2/3, and then at the rate 1 + 1/2. The errors are those of N limits.
    assert np.isnan(found).mean() == pytest.approx(1 / 3, abs=4 * (2 / 9 / N) ** 0.5)
    assert np.nanmean(found) == pytest.approx(2 / 3, abs=4 * (2 / 3) / (2 / 3 * N) ** 0.5)


@pytest.mark.parametrize("written", ["classes", "bounds"])
def test_a_detection_limit_and_a_ceiling(written):
    classes = np.digitize(TIMES, [0.2, 2])
    data = {"t": np.where(classes == 1, TIMES, np.nan), "class": classes}
    data |= {"low": np.where(classes == 2, 2, -np.inf), "high": np.where(classes == 0, 0.2, np.inf)}
    body = {
        "classes": "class[i] ~ dinterval(t[i], c(0.2, 2))  t[i] ~ dexp(rate)",
        "bounds": "t[i] ~ dexp(rate) C(low[i], high[i])",
    }
    samples = fit(body[written], data)
    whole = samples.predict(response="t", seed=1)["t"][0]
    np.testing.assert_array_equal(replicates(samples), np.where((whole < 0.2) | (whole > 2), np.nan, whole))


def test_zero_can_stand_for_an_open_lower_end():
    samples = fit(
        "t[i] ~ dexp(rate) I(0, high[i])",
        {"t": np.where(TIMES < 0.2, np.nan, TIMES), "high": np.where(TIMES < 0.2, 0.2, 1000)},
    )
    whole = samples.predict(response="t", seed=1)["t"][0]
    np.testing.assert_array_equal(replicates(samples), np.where(whole < 0.2, np.nan, whole))


def test_counts_are_censored_from_their_limit_on():
    counts = stats.poisson(1).rvs(300, np.random.default_rng(1))
    samples = fit(
        "t[i] ~ dpois(rate) C(limit[i], )", {"t": np.where(counts > 1, np.nan, counts), "limit": 2 * (counts > 1)}
    )
    whole = samples.predict(response="t", seed=1)["t"][0]
    np.testing.assert_array_equal(replicates(samples), np.where(whole > 1, np.nan, whole))


def test_a_missing_value_stays_missing():
    data = right_censored(np.ones(N))
    data["t"][:5], data["late"] = np.nan, np.where(np.arange(N) < 5, np.nan, data["late"])
    found = replicates(fit(BY_INTERVAL, data))
    assert np.isnan(found[:, :5]).all()
    assert np.nanmax(found) <= 1


def test_a_true_model_passes_its_check():
    samples = fit(BY_INTERVAL, right_censored(np.ones(N)))
    title = plots.predictive_check(samples, statistic=np.nanmean, ax=Figure().subplots()).get_title()
    assert 0.02 < float(title.split()[-1]) < 0.98
    assert max(line.get_xdata().max() for line in plots.predictive_check(samples, ax=Figure().subplots()).lines) <= 1
