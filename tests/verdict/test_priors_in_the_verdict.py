"""Remarks on bounds, conflicts and ridges, and fits that resemble those but are sound."""

import numpy as np
import pytest
from verdict_models import COUNTS, EFFECTS, GROUP, NOISE, TAU, VAGUE, X, causes, model

from pyjags_lite import jags_model

NORMAL, BY_SD = "y[i] ~ dnorm(mu, tau)", "y[i] ~ dnorm(mu, 1 / s^2)"
GROUPED = NOISE + 3 * EFFECTS[GROUP]
DAYS, SHAPE = 900 * np.random.default_rng(1).weibull(2, 30), "k ~ dgamma(1, 0.001)"


def effects(centre):
    return f"for (j in 1:6) {{ u[j] ~ dnorm({centre}, 1 / s^2) }}"


def assert_remarks(fit, cause, *phrases):
    verdict = fit.sample(n_iter=4000).convergence()
    assert verdict and causes(verdict) == [cause] and verdict.message.startswith("Converged, with remarks")
    assert all(phrase in verdict.message for phrase in phrases), verdict


@pytest.mark.parametrize(
    ("priors", "row", "y", "phrase"),
    [
        (f"mu ~ {VAGUE}  s ~ dunif(0, 10)", BY_SD, 50 * NOISE, "s is pressed against the upper bound"),
        (f"mu ~ {VAGUE}  s ~ dunif(0, 1)", BY_SD, 3 * NOISE, "dunif(a = 0, b = 1): its median is 0.99"),
        (f"mu ~ dunif(-5, 5)  {TAU}", NORMAL, NOISE - 8, "mu is pressed against the lower bound"),
        ("rate ~ dgamma(0.1, 0.1) T(, 3)", "y[i] ~ dpois(rate)", COUNTS, "T(, 3)"),
        ("p ~ dunif(0, 0.5)", "y[i] ~ dbin(p, 100)", [80], "p is pressed"),
        (
            "for (j in 1:6) { s[j] ~ dunif(0, 10) }",
            "y[i] ~ dnorm(0, 1 / s[g[i]]^2)",
            NOISE * 60 ** (GROUP == 2),
            "s[3]",
        ),
    ],
)
def test_a_posterior_pressed_against_a_bound(priors, row, y, phrase):
    assert_remarks(model(priors, row, y), "bound", phrase)


@pytest.mark.parametrize(
    ("priors", "row", "y", "phrase"),
    [
        (f"mu ~ dnorm(0, 100)  {TAU}", NORMAL, 50 + 5 * NOISE, "precision tau, which is 1 / variance"),
        ("mu ~ dnorm(0, 100)  s ~ dunif(0, 1000)", BY_SD, 50 + 5 * NOISE[:8], "while the data point to 5"),
        (f"mu ~ {VAGUE}  {TAU}", NORMAL, 1e7 * (5 + NOISE), "e+07"),
        ("mu ~ dgamma(100, 100)", "y[i] ~ dpois(mu)", COUNTS, "dgamma(r = 100"),
        (f"mu ~ dnorm(0, 100)  s ~ dunif(0, 100)  {effects('mu')}", "y[i] ~ dnorm(u[g[i]], 1)", 50 + GROUPED, ""),
        (f"mu ~ dnorm(0, 100)  s ~ dunif(0, 200)  {effects(0)}", "y[i] ~ dnorm(mu + u[g[i]], 1)", 50 + GROUPED, ""),
    ],
)
def test_data_in_conflict_with_a_prior(priors, row, y, phrase):
    assert_remarks(model(priors, row, y), "conflict", "The data conflict with the prior of mu, ", phrase)


@pytest.mark.parametrize(
    ("priors", "row", "y", "phrase"),
    [
        (f"a ~ {VAGUE}  b ~ {VAGUE}", "y[i] ~ dnorm(a + b, 1)", NOISE, "a and b: the data fix the combination a + b."),
        (f"a ~ {VAGUE}  b ~ dnorm(0, 0.01)  c ~ {VAGUE}", "y[i] ~ dnorm(a - 2 * b + c * x[i], 1)", NOISE, "a - 2 * b."),
        (f"m ~ {VAGUE}  for (j in 1:6) {{ a[j] ~ {VAGUE} }}", "y[i] ~ dnorm(m + a[g[i]], 1)", NOISE, "m, a[1], a[2]"),
        (f"m ~ {VAGUE}  b ~ {VAGUE}  s ~ dexp(1)  {effects('m')}", "y[i] ~ dnorm(b + u[g[i]], 1)", GROUPED, "m + b"),
        ("a ~ dgamma(1, 0.1)  b ~ dgamma(1, 0.1)", "y[i] ~ dpois(a * b)", COUNTS, "a * b."),
        ("p ~ dunif(0, 1)  q ~ dunif(0, 1)", "z[i] ~ dbern(q)  y[i] ~ dbern(z[i] * p)", np.arange(200) < 60, "p * q"),
    ],
)
def test_parameters_that_only_their_priors_identify(priors, row, y, phrase):
    verdict = model(priors, row, y).sample(n_iter=4000).convergence()
    assert causes(verdict) == ["unidentified"] and not verdict.findings[0].fails
    assert "Only their priors identify" in verdict.message and phrase in verdict.message


@pytest.mark.parametrize(("prior", "samplers"), [("dflat()", "auto"), (VAGUE, "gibbs")])
def test_chains_that_drift_along_a_ridge(prior, samplers):
    fit = model(f"a ~ {prior}  b ~ {prior}", "y[i] ~ dnorm(a + b, 1)", NOISE, samplers=samplers)
    verdict = fit.sample().convergence()
    assert not verdict and causes(verdict) == ["unidentified"] and "only on the combination a + b" in verdict.message


SOUND = {
    "a probability near 1": ("p ~ dunif(0, 1)", "y[i] ~ dbin(p, 1000)", [1000]),
    "nearly 1 as a bound": ("p ~ dunif(0.001, 0.999)", "y[i] ~ dbin(p, 100)", [100]),
    "a percentage": ("p ~ dunif(0, 100)", "y[i] ~ dbin(p / 100, 100)", [100]),
    "a correlation": ("r ~ dunif(-1, 1)", "y[i] ~ dnorm(r * x[i], 1 / (1 - r^2))", X + 0.01 * NOISE),
    "an sd near 0": (f"s ~ dunif(0.001, 100)  {effects(0)}", "y[i] ~ dnorm(u[g[i]], 1)", NOISE),
    "a prior that is piled itself": ("mu ~ dnorm(0, 1) T(2, )", "y[i] ~ dnorm(mu, 0.01)", [2]),
    "a tail that shifts nothing": (f"mu ~ dnorm(0, 0.001)  {TAU}", NORMAL, 200 + NOISE),
    "a firm prior that is right": (f"mu ~ dnorm(0, 100)  {TAU}", NORMAL, 0.1 + NOISE),
    "uncentred": (f"a ~ dnorm(0, 1e-6)  b ~ {VAGUE}", "y[i] ~ dnorm(a + b * (2000 + 10 * x[i]), 1)", NOISE),
    "weak data": ("a ~ dnorm(0, 1)  b ~ dnorm(0, 1)", "y[i] ~ dnorm(a + b, 1)", [1]),
    "a tiny rate": (f"{SHAPE}  r ~ dgamma(0.001, 0.001)", "y[i] ~ dweib(k, r)", DAYS),
    "tiny rates with flat priors": (
        f"{SHAPE}  for (j in 1:2) {{ r[j] ~ dunif(0, 1) }}",
        "y[i] ~ dweib(k, r[1 + (i > 15)])",
        DAYS,
    ),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_fit_gets_no_remark(name):
    assert model(*SOUND[name]).sample(n_iter=2000).convergence().message.startswith("Converged: ")


@pytest.mark.parametrize("prior", ["l ~ dnorm(-40, 0.01)  s <- exp(l)", "s ~ dgamma(0.01, 0.01)"])
def test_effects_that_round_to_their_mean_are_no_conflict(prior):
    fit = model(f"m ~ {VAGUE}  {prior}  {effects('m')}", "y[i] ~ dnorm(u[g[i]], 1)", 5 + NOISE)
    assert "conflict" not in causes(fit.sample().convergence())


@pytest.mark.parametrize(("mean", "expected"), [("a", []), ("a + b", ["unidentified"])])
def test_two_modes_are_no_ridge_but_may_each_hold_one(mean, expected):
    priors = "a ~ dnorm(0, 0.01)  b ~ dnorm(0, 0.01)  c ~ dnorm(0.5, 0.1)  d ~ dnorm(0, 0.1)"
    row = f"y[i] ~ dnorm(ifelse(i <= 10, {mean}, ifelse(i <= 20, c * c, c * d)), 1)"
    verdict = model(priors, row, 9 + NOISE).sample(n_iter=2000).convergence()
    assert causes(verdict) == ["modes", *expected] and "c and d" not in verdict.message


@pytest.mark.parametrize("samplers", ["auto", "gibbs"])
def test_redundant_nodes_that_are_not_monitored_are_let_be(samplers):
    priors = f"m ~ {VAGUE}  b ~ {VAGUE}  s ~ dunif(0, 20)  {effects('m')}  level <- b + mean(u)  twice <- 2 * b"
    fit = model(priors, "y[i] ~ dnorm(b + u[g[i]], 1)", GROUPED, samplers=samplers)
    assert fit.sample(["level", "s"], 2000).convergence().message.startswith("Converged: ")
    assert causes(fit.sample("twice").convergence()) == ["unidentified"]


def test_data_drawn_from_the_prior_raise_no_alarm():
    code = """model {
      m ~ dnorm(0, 1)  b ~ dnorm(0, 4)  s ~ dnorm(0, 1) T(0, )  tau ~ dgamma(2, 2)
      for (j in 1:6) { u[j] ~ dnorm(0, 1 / s^2) }
      for (i in 1:30) { y[i] ~ dnorm(m + u[g[i]] + b * x[i], tau) }
    }"""
    rng = np.random.default_rng(1)
    for seed in range(20):
        mean = rng.normal() + abs(rng.normal()) * rng.normal(size=6)[GROUP] + rng.normal(0, 0.5) * X
        data = {"y": rng.normal(mean, rng.gamma(2, 0.5) ** -0.5), "x": X, "g": GROUP + 1}
        assert not jags_model(code, data, seed=seed).sample("b").convergence().findings
