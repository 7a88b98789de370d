"""Spreads so small that effects round to their centre keep their mass."""

import numpy as np
import pytest
from sampler_harness import Exact, WrongPosterior, between
from scipy import stats

from pyjags_lite.samplers.gradient import hamiltonian

Y, SE = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
COUNTS = np.array([18, 22, 17, 25, 20, 19])
QUANTILES = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95)


def schools(effects, expected=""):
    def log_density(ls, mu):
        return stats.norm.logpdf(Y, mu[..., None], np.hypot(SE, np.exp(ls)[..., None])).sum(axis=2) - 0.001 * ls**2

    code = f"ls ~ dnorm(0, 0.002)  mu ~ dflat()  {effects}  for (j in 1:8) {{ y[j] ~ dnorm(th[j], pow(se[j], -2)) }}"
    axes = {"ls": between(-130, 10, 1400), "mu": between(-25, 40, 260)}
    return Exact(code, {"y": Y, "se": SE}, axes, log_density, expected, quantiles=QUANTILES)


NORMAL = "for (j in 1:8) { th[j] ~ dnorm(mu, exp(-2 * ls)) }"
PAIRS = """for (j in 1:4) { th[(2 * j - 1):(2 * j)] ~ dmnorm(c(mu, mu), P) }
    for (a in 1:2) { for (b in 1:2) { P[a, b] <- (a == b) * exp(-2 * ls) } }"""
BOUNDED = "for (j in 1:8) { th[j] ~ dnorm(mu, exp(-2 * ls)) T(-500, ) }"  # too far to change the posterior
LOGS = "for (j in 1:8) { e[j] ~ dlnorm(mu, exp(-2 * ls))  th[j] <- log(e[j]) }"


@pytest.mark.parametrize("effects", [NORMAL, PAIRS, LOGS, BOUNDED], ids=["normal", "pairs", "log-normal", "bounded"])
def test_a_vague_prior_on_a_log_sd(effects):
    schools(effects).check("auto")


def test_a_vague_prior_on_a_log_shape():
    def log_density(shape):
        size = np.exp(np.minimum(shape, 20))[:, None]  # beyond which the counts are Poisson to all intents
        return stats.nbinom.logpmf(COUNTS, size, size / (size + 20)).sum(axis=1) - 0.001 * shape**2

    code = """shape ~ dnorm(0, 0.002)
        for (j in 1:6) { rate[j] ~ dgamma(exp(shape), exp(shape) / 20)  y[j] ~ dpois(rate[j]) }"""
    axes = {"shape": between(-5, 135, 2800)}
    Exact(code, {"y": COUNTS}, axes, log_density, quantiles=(0.05, 0.5, 0.99)).check("auto")


@pytest.fixture
def with_gibbs_beside(monkeypatch):
    monkeypatch.setattr(hamiltonian.Hamiltonian, "trouble", lambda *_: "the test asks for it")
    monkeypatch.setattr("pyjags_lite.engine.dispersal.connect", lambda *_: False)  # hops would undo most of the harm


def test_gibbs_updates_beside_the_paths_keep_out(with_gibbs_beside):
    schools(NORMAL, "th: conjugate normal; ls: slice").check("auto")


def test_gibbs_updates_that_do_not_keep_out_are_caught(with_gibbs_beside, monkeypatch):
    monkeypatch.setattr("pyjags_lite.samplers.planner.guarded", lambda joint, effects, updates: updates(joint))
    with pytest.raises(WrongPosterior):
        schools(NORMAL).check("auto")


def test_effects_whose_prior_has_a_kink():
    def log_density(ls):
        spread, z = np.exp(ls)[:, None, None], between(-20, 20, 2000)
        each = (stats.norm.pdf(Y[:, None], 8 + spread * z, SE[:, None]) * stats.laplace.pdf(z)).sum(axis=2)
        return np.log(each).sum(axis=1) - 0.001 * ls**2

    code = """ls ~ dnorm(0, 0.002)
        for (j in 1:8) { th[j] ~ ddexp(8, exp(-ls))  y[j] ~ dnorm(th[j], pow(se[j], -2)) }"""
    Exact(code, {"y": Y, "se": SE}, {"ls": between(-130, 5, 540)}, log_density, n_iter=80_000).check("auto")
