"""Simulation-based calibration of every method, with many replicates of a small model sampled as one."""

import numpy as np
import pytest
from sampler_harness import Calibration, WrongPosterior, assert_uniform_ranks, columns, fit, runs
from scipy import stats
from scipy.special import expit

from pyjags_lite.graph.density import transforms

RESCALED, SUMMED = "are rescaled", "summed out, then redrawn"


def categories(generator, weights):
    return (generator.random((*weights.shape[:-1], 1)) > weights.cumsum(axis=-1)).sum(axis=-1)


def conjugate(g, n):
    m, t, p = g.normal(size=n), g.gamma(3, 1 / 2, n), g.beta(2, 1, n)
    return {"m": m, "t": t, "p": p}, {"y": g.normal(m, t**-0.5, (3, n)).T, "k": g.binomial(4, p)}


def skewed(g, n):
    a, b = g.uniform(-1, 2, n), g.gamma(2, 1 / 2, n)
    return {"a": a, "b": b}, {"y": g.poisson(np.exp(a) + b), "k": g.binomial(5, expit(a * b))}


def changing_scale(g, n):
    s = g.normal(0, 1.5, n)
    x = g.logistic(0, np.exp(s))
    return {"s": s, "x": x}, {"y": g.normal(x, 3)}


def integers(g, n):
    k = g.negative_binomial(3, 0.15, n)
    return {"k": k}, {"y": g.normal(np.sqrt(k))}


def dirichlet(g, n):
    p, z = g.dirichlet([1, 0.5, 2], (n, 2)), g.integers(2, size=(n, 4))
    y = categories(g, p[np.arange(n)[:, None], z])
    data = {"y": y + 1, "k": g.multinomial(3, p[:, 0]), "a": [1, 0.5, 2], "w": [1, 1]}
    return {"p": p, "z": z + 1}, data


def wishart(g, n, components):
    rate = np.array([[2, 0.7], [0.7, 1]])
    w = stats.wishart.rvs(4, np.linalg.inv(rate), (n, components), g).reshape(n, components, 2, 2)
    z = g.integers(components, size=(n, 3))
    y = np.linalg.cholesky(np.linalg.inv(w[np.arange(n)[:, None], z])) @ g.normal(size=(n, 3, 2, 1))
    return {"W": w}, {"y": y[..., 0], "S": rate, "m": [0, 0], **({"w": [1, 1]} if components > 1 else {})}


def hierarchy(g, n):
    s, m = g.uniform(0, 2, n), g.normal(size=n)
    u = g.normal(0, s, (4, n))
    return {"s": s, "m": m, "u": u.T}, {"y": g.binomial(10, expit(m + u)).T}


def blocks(g, n):
    w = stats.wishart.rvs(5, np.eye(2) / 3, n, g)
    u = (np.linalg.cholesky(np.linalg.inv(w))[:, None] @ g.normal(size=(n, 3, 2, 1)))[..., 0]
    return {"W": w, "u": u}, {"y": g.normal(u), "S": 3 * np.eye(2), "m": [0, 0]}


def recursion(g, n):
    s = g.uniform(0, 2, n)
    u = g.normal(0, s, (4, n)).cumsum(axis=0).T
    return {"s": s, "u": u}, {"y": g.normal(u)}


def mixture(g, n):
    p, m = g.beta(2, 2, n), g.normal(1, 1, n)
    z = g.binomial(1, p, (4, n))
    return {"p": p, "m": m, "z": z.T}, {"y": g.normal(m * z).T}


def latent_mixture(g, n):
    s, z = g.uniform(0.2, 1, n), g.binomial(1, 0.5, (3, n))
    u = g.normal(2 * z, s)
    return {"s": s, "u": u.T, "z": z.T}, {"y": g.normal(u).T}


def recapture(g, n):
    survival, p = g.beta(4, 2, n), g.beta(2, 2, n)
    z = g.binomial(1, survival, (4, n)).cumprod(axis=0)
    return {"survival": survival, "p": p, "z": z.T}, {"y": g.binomial(1, p * z).T}


def three_states(g, n):
    moves, m = np.array([[0.7, 0.3, 0], [0.1, 0.5, 0.4], [0.3, 0.2, 0.5]]), g.normal(size=n)
    z = [categories(g, np.tile(moves[0], (n, 1)))]
    for _ in range(3):
        z.append(categories(g, moves[z[-1]]))
    return {"z": np.transpose(z) + 1, "m": m}, {"y": g.normal(m + z + 1).T, "P": moves}


def abundance(g, n, mean):
    rate, p = g.gamma(mean, 1, n), g.beta(mean, mean, n)
    count = g.poisson(rate)
    return {"N": count, "rate": rate, "p": p}, {"y": g.binomial(count, p, (2, n)).T, "k": mean}


def censored(g, n):
    rate = g.gamma(3, 1 / 3, n)
    t = g.weibull(2, n) / np.sqrt(rate)
    return {"rate": rate, "t": t}, {"c": np.searchsorted([0.5, 1], t), "cuts": [0.5, 1]}


def observed_sum(g, n):
    rate = g.gamma(4, 1, n)
    a, b = g.poisson(rate), g.binomial(8, 0.4, n)
    return {"rate": rate, "a": a}, {"s": a + b}


def walls(g, n):
    a, b = g.normal(size=n), g.gamma(3, 1 / 2, n)
    return {"a": a, "b": b}, {"y": g.uniform(a, a + b)}


WISHART = "for (k in 1:{}) {{ W[r, k, 1:2, 1:2] ~ dwish(S, 4) }}  for (i in 1:3) {{ y[r, i, 1:2] ~ dmnorm(m, {}) }}"
ABUNDANCE = (
    "rate[r] ~ dgamma(k, 1)  p[r] ~ dbeta(k, k)  N[r] ~ dpois(rate[r])  for (j in 1:2) { y[r, j] ~ dbin(p[r], N[r]) }"
)
CASES = {
    "conjugate": Calibration(
        """m[r] ~ dnorm(0, 1)  t[r] ~ dgamma(3, 2)  p[r] ~ dbeta(2, 1)  k[r] ~ dbin(p[r], 4)
        for (i in 1:3) { y[r, i] ~ dnorm(m[r], t[r]) }""",
        conjugate,
        "Hamiltonian",
        "conjugate normal; conjugate gamma; conjugate beta",
    ),
    "changing scale": Calibration(
        "s[r] ~ dnorm(0, 1 / 2.25)  x[r] ~ dlogis(0, exp(-s[r]))  y[r] ~ dnorm(x[r], 1 / 9)",
        changing_scale,
        None,
        "slice",
        thin=30,
    ),
    "skewed": Calibration(
        "a[r] ~ dunif(-1, 2)  b[r] ~ dgamma(2, 2)  y[r] ~ dpois(exp(a[r]) + b[r])  k[r] ~ dbin(ilogit(a[r] * b[r]), 5)",
        skewed,
        "Hamiltonian",
        "slice",
    ),
    "integers": Calibration("k[r] ~ dnegbin(0.15, 3)  y[r] ~ dnorm(sqrt(k[r]), 1)", integers, "slice", "slice", 2000),
    "Dirichlet": Calibration(
        """for (j in 1:2) { p[r, j, 1:3] ~ ddirch(a) }  k[r, 1:3] ~ dmulti(p[r, 1, ], 3)
        for (i in 1:4) { z[r, i] ~ dcat(w)  y[r, i] ~ dcat(p[r, z[r, i], ]) }""",
        dirichlet,
        SUMMED,
        "conjugate Dirichlet; enumeration",
        replicates=200,
    ),
    "Wishart": Calibration(
        WISHART.format(1, "W[r, 1, , ]"), lambda g, n: wishart(g, n, 1), "Hamiltonian", "conjugate Wishart"
    ),
    "picked Wishart": Calibration(
        WISHART.format(2, "W[r, z[r, i], , ]") + "for (i in 1:3) { z[r, i] ~ dcat(w) }",
        lambda g, n: wishart(g, n, 2),
        None,  # slow by gradients; the traps have it
        "conjugate Wishart; enumeration",
        replicates=300,
    ),
    "hierarchy": Calibration(
        """s[r] ~ dunif(0, 2)  m[r] ~ dnorm(0, 1)
        for (i in 1:4) { u[r, i] ~ dnorm(0, pow(s[r], -2))  y[r, i] ~ dbin(ilogit(m[r] + u[r, i]), 10) }""",
        hierarchy,
        RESCALED,
        "slice",
        thin=10,
    ),
    "effects in blocks": Calibration(
        """W[r, 1:2, 1:2] ~ dwish(S, 5)
        for (i in 1:3) { u[r, i, 1:2] ~ dmnorm(m, W[r, , ])  for (j in 1:2) { y[r, i, j] ~ dnorm(u[r, i, j], 1) } }""",
        blocks,
        RESCALED,
        "conjugate Wishart; conjugate normal",
        replicates=300,
    ),
    "effects in a recursion": Calibration(
        """s[r] ~ dunif(0, 2)  u[r, 1] <- e[r, 1]  for (i in 2:4) { u[r, i] <- u[r, i - 1] + e[r, i] }
        for (i in 1:4) { e[r, i] ~ dnorm(0, pow(s[r], -2))  y[r, i] ~ dnorm(u[r, i], 1) }""",
        recursion,
        RESCALED,
        "conjugate normal",
        thin=10,
    ),
    "mixture": Calibration(
        """p[r] ~ dbeta(2, 2)  m[r] ~ dnorm(1, 1)
        for (i in 1:4) { z[r, i] ~ dbern(p[r])  y[r, i] ~ dnorm(m[r] * z[r, i], 1) }""",
        mixture,
        SUMMED,
        "enumeration",
    ),
    "mixture of effects": Calibration(
        """s[r] ~ dunif(0.2, 1)
        for (i in 1:3) { z[r, i] ~ dbern(0.5)  u[r, i] ~ dnorm(2 * z[r, i], pow(s[r], -2))
        y[r, i] ~ dnorm(u[r, i], 1) }""",
        latent_mixture,
        gibbs=None,
    ),
    "capture and recapture": Calibration(
        """survival[r] ~ dbeta(4, 2)  p[r] ~ dbeta(2, 2)  z[r, 1] ~ dbern(survival[r])
        for (i in 2:4) { z[r, i] ~ dbern(survival[r] * z[r, i - 1]) }
        for (i in 1:4) { y[r, i] ~ dbern(p[r] * z[r, i]) }""",
        recapture,
        "forward filtering",
        "enumeration; conjugate beta",
    ),
    "three hidden states": Calibration(
        """m[r] ~ dnorm(0, 1)  z[r, 1] ~ dcat(P[1, ])  for (i in 2:4) { z[r, i] ~ dcat(P[z[r, i - 1], ]) }
        for (i in 1:4) { y[r, i] ~ dnorm(m[r] + z[r, i], 1) }""",
        three_states,
        "forward filtering",
        "enumeration",
    ),
    "small abundances": Calibration(ABUNDANCE, lambda g, n: abundance(g, n, 4), SUMMED, "slice"),
    "large abundances": Calibration(ABUNDANCE, lambda g, n: abundance(g, n, 150), SUMMED, "slice", 100, 2),
    "censoring": Calibration(
        "rate[r] ~ dgamma(3, 3)  t[r] ~ dweib(2, rate[r])  c[r] ~ dinterval(t[r], cuts)",
        censored,
        "integrated out",
        "integrated out",
    ),
    "observed sum": Calibration(
        "rate[r] ~ dgamma(4, 1)  a[r] ~ dpois(rate[r])  b[r] ~ dbin(0.4, 8)  s[r] ~ dsum(a[r], b[r])", observed_sum
    ),
    "Gibbs moves beside NUTS": Calibration(
        "a[r] ~ dnorm(0, 1)  b[r] ~ dgamma(3, 2)  y[r] ~ dunif(a[r], a[r] + b[r])", walls, "Hamiltonian; slice", "slice"
    ),
}


@pytest.mark.parametrize(("name", "samplers"), runs(CASES))
def test_ranks_are_uniform(name, samplers):
    CASES[name].check(samplers)


def test_collapsed_indicators_have_uniform_ranks():
    """Each replicate is a fit of its own, since the method takes one set of competing predictors."""
    generator = np.random.default_rng(1)
    x = generator.normal(size=(8, 10))
    code = """for (j in 1:10) { g[j] ~ dbern(0.4)  b[j] ~ dnorm(0, 1)  e[j] <- g[j] * b[j] }
    for (i in 1:8) { y[i] ~ dnorm(inprod(x[i, ], e), 1) }"""
    truth, draws = generator.binomial(1, 0.4, (30, 10)) * generator.normal(size=(30, 10)), []
    for effects in truth:
        model = fit(code, {"x": x, "y": generator.normal(x @ effects)}, "auto", "collapsed indicator", n_chains=1)
        draws.append(columns(model.sample("e", 1000, thin=10), "e")[0])
    assert_uniform_ranks("e", truth.ravel(), np.hstack(draws), generator)


def test_a_dropped_jacobian_spoils_the_ranks(monkeypatch):
    class Forgetful(transforms.ScalarTransform):
        log_jacobian = staticmethod(lambda u: 0 * u)

    monkeypatch.setattr(transforms, "ScalarTransform", Forgetful)
    with pytest.raises(WrongPosterior):
        CASES["conjugate"].check("gibbs")
