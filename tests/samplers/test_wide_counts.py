"""Large latent counts, moved by Hamiltonian paths."""

import numpy as np
import pytest
from sampler_harness import Calibration, Exact, between, fit, plan_of
from scipy import stats

from pyjags_lite.engine import contest
from pyjags_lite.samplers import planner
from pyjags_lite.samplers.gradient import wide_counts

WIDE = "the counts are large enough"
POPULATION = "s ~ dbeta(8, 6)  n ~ dpois(rate)  m ~ dbin(s, n)  y ~ dnorm(n + m, 0.04)  z ~ dpois(m)"
CASE = Exact(
    POPULATION,
    {"rate": 40, "y": 70, "z": 21},
    {"n": np.arange(90), "m": np.arange(70), "s": between(0, 1)},
    lambda n, m, s: (
        stats.beta.logpdf(s, 8, 6)
        + stats.poisson.logpmf(n, 40)
        + stats.binom.logpmf(m, n, s)
        + stats.norm.logpdf(70, n + m, 5)
        + stats.poisson.logpmf(21, m)
    ),
    WIDE,
    n_iter=100_000,
)


@pytest.fixture
def without_slices(monkeypatch):
    """So that an exact update beside the paths cannot hide a fault in them. They are kept at any cost."""
    monkeypatch.setattr(contest, "judge", lambda _, challenger, __: (bool(challenger.options.wide_counts), ""))
    monkeypatch.setattr(
        planner, "_AFTER_GIBBS", [one for one in planner._AFTER_GIBBS if one is not planner._slice_counts]
    )


def test_the_whole_plan_is_exact():
    CASE.check("auto")


def test_the_paths_alone_are_exact(without_slices):
    assert "slice" not in plan_of(CASE.check("auto"))


def test_a_narrow_count_is_exact_too(without_slices, monkeypatch):
    """Here the density changes much within a step, so the law of the fractions matters."""
    monkeypatch.setattr(wide_counts, "_LEAST_VARIANCE", 0)
    Exact(
        "n ~ dpois(50)  y ~ dnorm(n, 1.5)",
        {"y": 50.3},
        {"n": np.arange(40, 60)},
        lambda n: stats.poisson.logpmf(n, 50) - 0.75 * (n - 50.3) ** 2,
        WIDE,
        n_iter=200_000,
    ).check("auto")


def test_counts_stay_within_their_limits(without_slices):
    Exact(
        "n ~ dpois(100) T(72, 128)  y ~ dnorm(n, 1e-6)",
        {"y": 100},
        {"n": np.arange(72, 129)},
        lambda n: stats.poisson.logpmf(n, 100),
        WIDE,
        quantiles=(0.001, 0.5, 0.998),
    ).check("auto")


def test_ranks_are_uniform(without_slices):
    def simulate(g, replicates):
        s, n = g.beta(20, 20, replicates), g.poisson(900, replicates)
        m = g.binomial(n, s)
        return {"s": s, "n": n, "m": m}, {"y": g.normal(n + m, 40)}

    code = "s[r] ~ dbeta(20, 20)  n[r] ~ dpois(900)  m[r] ~ dbin(s[r], n[r])  y[r] ~ dnorm(n[r] + m[r], 1 / 1600)"
    Calibration(code, simulate, WIDE).check("auto")


@pytest.mark.parametrize(
    ("code", "data"),
    [
        (POPULATION, {"rate": 2, "y": 3, "z": 1}),
        ("n ~ dpois(90)  y ~ dnorm(step(n - 90), 1)", {"y": 1}),
        ("n ~ dpois(400)  y ~ dunif(0, n)", {"y": 420}),
    ],
    ids=["small counts", "a comparison", "a wall that only paths find"],
)
def test_it_declines(code, data):
    assert WIDE not in plan_of(fit(code, data, "auto", "slice"))
