"""A change point's values are weighed together by running sums, and rows that repeat are merged."""

import numpy as np
import pytest
from sampler_harness import Calibration, Exact, WrongPosterior, between, fit, plan_of
from scipy import stats

from pyjags_lite.samplers.gibbs import change_points

N = 40
T, PRIOR = np.arange(1, N + 1), 1 + np.arange(N) % 3
Y = np.random.default_rng(1).poisson(np.where(T > 15, 3.5, 2))
YEARS = np.cumsum(np.arange(N) % 3)  # with ties
SUMS = "running sums"

# The law of y[t], and its log density for each k and b.
LAWS = {
    "step": ("dpois(2 + b * step(t - k))", lambda k, b: stats.poisson.logpmf(Y, 2 + b * (T >= k))),
    "subscript": ("dpois(rate[1 + step(t - k - 0.5)])", lambda k, b: stats.poisson.logpmf(Y, np.where(T > k, b, 2))),
    "both sides": (
        "dnorm(2 * step(k - t) + b * (t > k), 0.5)",
        lambda k, b: stats.norm.logpdf(Y, np.where(T > k, b, 2), 2**0.5),
    ),
    "sorted data": (
        "dpois(ifelse(year[t] < year[k], 2, b))",
        lambda k, b: stats.poisson.logpmf(Y, np.where(YEARS < YEARS[k - 1], 2, b)),
    ),
    "impossible side": (
        "dbin(ifelse(t > k, b / 8, 0.4), ifelse(t > k, 12, 4))",
        lambda k, b: stats.binom.logpmf(Y, np.where(T > k, 12, 4), np.where(T > k, b / 8, 0.4)),
    ),
    "huge side": (
        "dnorm(ifelse(t > k, b, 2 + 1e20 * (t > 25)), 0.5)",
        lambda k, b: stats.norm.logpdf(Y, np.where(T > k, b, 2 + 1e20 * (T > 25)), 2**0.5),
    ),
}
DECLINED = {
    "window": (
        "dpois(2 + b * (t >= k) * (t < k + 20))",
        lambda k, b: stats.poisson.logpmf(Y, 2 + b * (T >= k) * (T < k + 20)),
    ),
    "slope": (
        "dpois(2 + b * step(t - k) * (t - k) / 20)",
        lambda k, b: stats.poisson.logpmf(Y, 2 + b * np.maximum(T - k, 0) / 20),
    ),
    "unsorted data": (
        "dpois(ifelse(p[t] < p[k], 2, b))",
        lambda k, b: stats.poisson.logpmf(Y, np.where(PRIOR < PRIOR[k - 1], 2, b)),
    ),
}


def exact(law, log_density):
    code = f"k ~ dcat(p)  b ~ dunif(0, 6)  rate <- c(2, b)  for (t in 1:{N}) {{ y[t] ~ {law} }}"
    data = {"y": Y, "p": PRIOR} | ({"year": YEARS} if "year" in law else {})
    axes = {"k": T, "b": between(0, 6)}
    return Exact(code, data, axes, lambda k, b: np.log(PRIOR[k - 1]) + log_density(k[..., None], b[..., None]).sum(-1))


@pytest.mark.parametrize("name", LAWS | DECLINED)
def test_the_posterior(name):
    model = exact(*(LAWS | DECLINED)[name]).check("gibbs")
    assert (SUMS in plan_of(model)) == (name in LAWS)


def test_a_threshold_that_is_off_by_one_fails(monkeypatch):
    right = change_points._thresholds
    monkeypatch.setattr(change_points, "_thresholds", lambda *found: np.maximum(right(*found) - 1, 1))
    with pytest.raises(WrongPosterior):
        exact(*LAWS["step"]).check("gibbs")


def test_two_change_points_in_each_of_many_series():
    def simulate(generator, replicates):
        k, b = generator.integers(1, 25, (replicates, 2)), generator.normal(size=replicates)
        mean = b[:, None] * (T[:24] >= k[:, :1]) + (T[:24] > k[:, 1:])
        return {"k": k, "b": b}, {"y": generator.normal(mean), "p": np.ones(24)}

    code = """b[r] ~ dnorm(0, 1)  for (j in 1:2) { k[r, j] ~ dcat(p) }
      for (t in 1:24) { y[r, t] ~ dnorm(b[r] * step(t - k[r, 1]) + (t > k[r, 2]), 1) }"""
    Calibration(code, simulate, gibbs=SUMS).check("gibbs")


def work_of(code, data):
    chains = fit(code, data, "gibbs", n_chains=1)._runner.chains
    return sum(update.work(chains.states[0]) for update in chains.plan.gibbs)


def test_work_grows_as_the_series_does():
    code = "k ~ dcat(p)  b ~ dnorm(0, 1)  for (t in 1:length(y)) { y[t] ~ dpois(exp(b * step(t - k))) }"
    short, long = (work_of(code, {"y": np.arange(n) % 3, "p": np.ones(n)}) for n in (100, 1000))
    assert long < 11 * short


REPEATS = """a ~ dnorm(0, 1)  for (g in 1:2) { b[g] ~ dnorm(0, 1) }
  for (i in 1:length(y)) { y[i] ~ dbin(ilogit(a + b[group[i]] * x[i]), size[i]) }"""


def repeats(n):
    generator = np.random.default_rng(1)
    size = generator.integers(1, 4, n)
    return {"y": generator.binomial(size, 0.4), "size": size, "x": np.arange(n) % 3, "group": 1 + np.arange(n) % 2}


def test_rows_that_repeat_give_the_right_posterior():
    data = repeats(200)

    def log_density(a, *b):
        total = -(a**2 + b[0] ** 2 + b[1] ** 2) / 2
        for row in range(6):
            odds = a + b[row % 2] * (row % 3)
            total = total + data["y"][row::6].sum() * odds - data["size"][row::6].sum() * np.logaddexp(0, odds)
        return total

    axes = dict.fromkeys(["a", "b[1]", "b[2]"], between(-1.5, 1, 150))
    Exact(REPEATS, data, axes, log_density, gibbs="slice").check("gibbs")


def test_rows_that_repeat_cost_nothing():
    assert work_of(REPEATS, repeats(20_000)) < 1.1 * work_of(REPEATS, repeats(200))
