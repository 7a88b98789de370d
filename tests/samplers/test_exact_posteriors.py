"""Every method, and the compositions that the planner makes, against quadrature or enumeration."""

import itertools

import numpy as np
import pytest
from sampler_harness import Exact, WrongPosterior, between, runs
from scipy import stats
from scipy.special import betaln, expit, gammaln, logsumexp

from pyjags_lite.samplers.gradient import hamiltonian, noncentring
from pyjags_lite.symbolic import ops

normal, poisson, binomial = stats.norm.logpdf, stats.poisson.logpmf, stats.binom.logpmf
Y = np.array([-1.9, 0.4, 2.8, 1.1, -0.6, 3.5])
X = np.array([-1.0, -0.5, 0.2, 0.4, 1.0, 1.6])
COUNTS = np.array([0, 2, 1, 5, 3, 9])
BIT, SPREAD = np.arange(2), between(0, 4)
RESCALED, SUMMED = "are rescaled", "summed out, then redrawn"


def jointly_normal(y, covariance):
    """The log density of y at mean zero, for a grid of covariance matrices."""
    return -0.5 * (np.linalg.slogdet(covariance)[1] + np.linalg.inv(covariance) @ y @ y)


def as_matrix(grid):
    return grid[..., None, None]


def hidden_markov(stay, first, last):
    total = -np.inf
    for middle in itertools.product(BIT, repeat=4):
        path = [first, *middle, last]
        moves = sum(np.log(np.where(a == b, stay, 1 - stay)) for a, b in itertools.pairwise(path))
        total = np.logaddexp(total, moves + sum(normal(y, 2 * z, 1.5) for y, z in zip(Y, path, strict=True)))
    return total


def selection(first, second, third):
    design = np.stack([X, X**2, np.cos(3 * X)])
    switches = (first, second, third)
    covariance = np.eye(6) + sum(4 * as_matrix(g) * np.outer(x, x) for g, x in zip(switches, design, strict=True))
    return jointly_normal(Y, covariance) + sum(binomial(g, 1, 0.4) for g in switches)


def abundance(rate, prior, counts, values, lowest=0):
    truncation = f"T({lowest},)" * bool(lowest)
    return Exact(
        f"p ~ dbeta({prior}, {prior})  N ~ dpois({rate}) {truncation}  for (j in 1:2) {{ y[j] ~ dbin(p, N) }}",
        {"y": counts},
        {"N": values, "p": between(0, 1, 1000)},
        lambda n, p: poisson(n, rate) + stats.beta.logpdf(p, prior, prior) + sum(binomial(y, n, p) for y in counts),
        SUMMED,
        "slice",
    )


def schools(y, error):
    return Exact(
        "s ~ dunif(0, 4)  m ~ dnorm(0, 0.25)  for (i in 1:6) { u[i] ~ dnorm(m, pow(s, -2))  y[i] ~ dnorm(u[i], t) }",
        {"y": y, "t": error**-2},
        {"s": between(0, 4, 2000), "m": between(-8, 8)},
        lambda s, m: normal(m, 0, 2) + sum(normal(value, m, np.hypot(s, error)) for value in y),
        RESCALED,
        None,
        quantiles=(0.01, 0.05, 0.5, 0.95),
    )


CASES = {
    "normal and gamma": Exact(
        "m ~ dnorm(1, 0.5)  t ~ dgamma(2, 3)  for (i in 1:6) { y[i] ~ dnorm(2 * m - x[i], t) }",
        {"y": Y, "x": X},
        {"m": between(-4, 5), "t": between(0, 2.5)},
        lambda m, t: normal(m, 1, 2**0.5) + np.log(t) - 3 * t + sum(normal(y, 2 * m, t**-0.5) for y in Y + X),
        "Hamiltonian",
        "conjugate normal; conjugate gamma",
    ),
    "beta": Exact(
        "p ~ dbeta(2, 3)  y ~ dbin(p, 7)  w ~ dnegbin(1 - p, 2)",
        {"y": 5, "w": 3},
        {"p": between(0, 1)},
        lambda p: stats.beta.logpdf(p, 10, 7),
        "Hamiltonian",
        "conjugate beta",
    ),
    "Poisson regression": Exact(
        "a ~ dnorm(0, 0.1)  b ~ dt(0, 1, 3)  for (i in 1:6) { y[i] ~ dpois(exp(a + b * x[i])) }",
        {"y": COUNTS, "x": X},
        {"a": between(-2, 3), "b": between(-1, 3)},
        lambda a, b: (
            normal(a, 0, 10**0.5)
            + stats.t.logpdf(b, 3)
            + sum(poisson(y, np.exp(a + b * x)) for y, x in zip(COUNTS, X, strict=True))
        ),
        "Hamiltonian",
        "slice",
    ),
    "Dirichlet": Exact(
        "p ~ ddirch(a)  y ~ dmulti(p, 6)  c ~ dcat(p)  u <- p[1]  v <- p[3]",
        {"a": [1, 2, 3], "y": [3, 0, 3], "c": 2},
        {"u": between(0, 1), "v": between(0, 1)},
        lambda u, v: 3 * np.log(u) + 2 * np.log(1 - u - v) + 5 * np.log(v),
        "Hamiltonian",
        "conjugate Dirichlet",
    ),
    "Wishart": Exact(
        "W ~ dwish(R, 4)  for (i in 1:3) { y[i, 1:2] ~ dmnorm(m, W) }  u <- W[1, 1] + 2 * W[1, 2] + W[2, 2]",
        {"R": [[2, 0.5], [0.5, 1]], "m": [0, 1], "y": Y.reshape(3, 2)},
        {"u": between(0, 20, 2000)},
        lambda u: stats.chi2.logpdf(
            u / np.linalg.inv([[2, 0.5], [0.5, 1]] + (d := Y.reshape(3, 2) - [0, 1]).T @ d).sum(), 7
        ),
        "Hamiltonian",
        "conjugate Wishart",
    ),
    "funnel with weak data": schools(Y / 4, 1.0),
    "funnel with strong data": schools(Y, 0.05),
    "effects with offsets": Exact(
        """s ~ dunif(0, 4)  b ~ dnorm(0, 1)
        for (i in 1:6) { u[i] ~ dnorm(0, pow(s, -2))  y[i] ~ dnorm(b * x[i] + u[i], 1) }""",
        {"y": Y, "x": X},
        {"s": SPREAD, "b": between(-5, 5)},
        lambda s, b: normal(b) + sum(normal(y, b * x, np.hypot(s, 1)) for y, x in zip(Y, X, strict=True)),
        RESCALED,
    ),
    "effects with a gain and an unknown error": Exact(
        """s ~ dunif(0, 4)  t ~ dgamma(3, 3)
        for (i in 1:6) { u[i] ~ dnorm(0, 1)  y[i] ~ dnorm(s * u[i], t) }""",
        {"y": Y},
        {"s": SPREAD, "t": between(0, 7)},
        lambda s, t: 2 * np.log(t) - 3 * t + sum(normal(y, 0, np.sqrt(s**2 + 1 / t)) for y in Y),
        RESCALED,
    ),
    "gamma effects": Exact(
        "a ~ dunif(0, 4)  for (i in 1:6) { u[i] ~ dgamma(a, a / 3)  y[i] ~ dpois(u[i]) }",
        {"y": COUNTS},
        {"a": SPREAD},
        lambda a: sum(stats.nbinom.logpmf(y, a, a / (a + 3)) for y in COUNTS),
        RESCALED,
        "conjugate gamma; slice",
    ),
    "effects in blocks": Exact(
        """s ~ dunif(0, 4)  P <- Q / (s * s)
        for (i in 1:3) { u[i, 1:2] ~ dmnorm(m, P)  for (j in 1:2) { y[i, j] ~ dnorm(u[i, j], 1) } }""",
        {"y": Y.reshape(3, 2), "m": [0, 0], "Q": [[2, -1], [-1, 1]]},
        {"s": SPREAD},
        lambda s: sum(jointly_normal(y, np.eye(2) + as_matrix(s**2) * [[1, 1], [1, 2]]) for y in Y.reshape(3, 2)),
        RESCALED,
        None,
    ),
    "effects in a recursion": Exact(
        """s ~ dunif(0, 4)  level[1] <- 0
        for (i in 1:6) { u[i] ~ dnorm(0, pow(s, -2))  level[i + 1] <- level[i] + u[i]  y[i] ~ dnorm(level[i + 1], 1) }
        """,
        {"y": Y},
        {"s": SPREAD},
        lambda s: jointly_normal(Y, np.eye(6) + as_matrix(s**2) * np.minimum.outer(*[np.arange(1, 7)] * 2)),
        RESCALED,
        None,
    ),
    "effects in a random walk": Exact(
        """s ~ dunif(0, 4)  u[1] <- 0
        for (i in 1:6) { u[i + 1] ~ dnorm(u[i], pow(s, -2))  y[i] ~ dnorm(u[i + 1], 1) }""",
        {"y": Y},
        {"s": SPREAD},
        lambda s: jointly_normal(Y, np.eye(6) + as_matrix(s**2) * np.minimum.outer(*[np.arange(1, 7)] * 2)),
        RESCALED,
        None,
    ),
    "effects whose centre is summed out": Exact(
        """s ~ dunif(0, 4)  m ~ dnorm(1, 1)
        for (i in 1:6) { z[i] ~ dbern(0.5)  u[i] ~ dnorm(m * z[i], pow(s, -2))  y[i] ~ dnorm(u[i], 1) }""",
        {"y": Y},
        {"s": SPREAD, "m": between(-5, 7)},
        lambda s, m: normal(m, 1) + sum(np.logaddexp(*[normal(y, m * z, np.hypot(s, 1)) for z in BIT]) for y in Y),
        f"{SUMMED}; s: slice",
        n_iter=100_000,
        quantiles=(0.01, 0.05, 0.5, 0.95),
    ),
    "effects whose spread is summed out": Exact(
        """s ~ dunif(0, 4)
        for (i in 1:6) { z[i] ~ dbern(0.5)  u[i] ~ dnorm(0, pow(s * (1 + 3 * z[i]), -2))  y[i] ~ dnorm(u[i], 1) }""",
        {"y": Y},
        {"s": SPREAD},
        lambda s: sum(np.logaddexp(*[normal(y, 0, np.hypot(s * k, 1)) for k in (1, 4)]) for y in Y),
    ),
    "effects whose offset is summed out": Exact(
        """s ~ dunif(0, 4)
        for (i in 1:6) { z[i] ~ dbern(0.5)  u[i] ~ dnorm(0, pow(s, -2))  y[i] ~ dnorm(u[i] + 2 * z[i], 1) }""",
        {"y": Y},
        {"s": SPREAD},
        lambda s: sum(np.logaddexp(*[normal(y, 2 * z, np.hypot(s, 1)) for z in BIT]) for y in Y),
        f"{RESCALED}; {SUMMED}",
    ),
    "effects whose data's precision is summed out": Exact(
        """s ~ dunif(0, 4)  z ~ dbern(0.5)
        for (i in 1:6) { u[i] ~ dnorm(0, pow(s, -2))  y[i] ~ dnorm(u[i], 0.5 + 8 * z) }""",
        {"y": Y},
        {"s": SPREAD, "z": BIT},
        lambda s, z: sum(normal(y, 0, np.sqrt(s**2 + 1 / (0.5 + 8 * z))) for y in Y),
        f"{RESCALED}; {SUMMED}",
        n_iter=60_000,
    ),
    "mixture": Exact(
        """m[1] ~ dnorm(-1, 1)  m[2] ~ dnorm(2, 1)  a <- m[1]  b <- m[2]  k <- z[2]
        for (i in 1:6) { z[i] ~ dcat(w)  y[i] ~ dnorm(m[z[i]], 0.5) }""",
        {"y": Y, "w": [3, 7]},
        {"a": between(-6, 6, 200), "b": between(-4, 7, 200), "k": BIT + 1},
        lambda a, b, k: (
            normal(a, -1)
            + normal(b, 2)
            + np.where(k == 1, np.log(3) + normal(Y[1], a, 2**0.5), np.log(7) + normal(Y[1], b, 2**0.5))
            + sum(np.logaddexp(np.log(3 / 7) + normal(y, a, 2**0.5), normal(y, b, 2**0.5)) for y in np.delete(Y, 1))
        ),
        SUMMED,
        "enumeration; conjugate normal",
    ),
    "occupancy": Exact(
        "q ~ dunif(0, 1)  p ~ dunif(0, 1)  for (i in 1:5) { z[i] ~ dbern(q)  y[i] ~ dbin(z[i] * p, 4) }",
        {"y": [0, 0, 1, 3, 0]},
        {"q": between(0, 1), "p": between(0, 1)},
        lambda q, p: 3 * np.log(1 - q + q * (1 - p) ** 4) + 2 * np.log(q) + 4 * np.log(p * (1 - p)),
        SUMMED,
        "enumeration; conjugate beta",
    ),
    "hidden Markov": Exact(
        """stay ~ dunif(0, 1)  z[1] ~ dbern(0.5)  first <- z[1]  last <- z[6]
        for (i in 2:6) { z[i] ~ dbern(ifelse(z[i - 1], stay, 1 - stay)) }
        for (i in 1:6) { y[i] ~ dnorm(2 * z[i], 1 / 2.25) }""",
        {"y": Y},
        {"stay": between(0, 1), "first": BIT, "last": BIT},
        hidden_markov,
        "forward filtering",
        "enumeration",
    ),
    "small abundance": abundance(6, 2, [3, 1], np.arange(3, 40)),
    "abundance far above the counts": abundance(900, 300, [440, 470], np.arange(700, 1150)),
    "abundance with a long tail above its truncation": abundance(1025, 1, [3, 5], np.arange(1000, 1250), 1000),
    "collapsed indicators": Exact(
        """for (j in 1:3) { g[j] ~ dbern(0.4)  b[j] ~ dnorm(0, 0.25)  e[j] <- g[j] * b[j] }
        for (i in 1:6) { y[i] ~ dnorm(inprod(x[, i], e), 1) }  g1 <- g[1]  g2 <- g[2]  g3 <- g[3]""",
        {"y": Y, "x": np.stack([X, X**2, np.cos(3 * X)])},
        {"g1": BIT, "g2": BIT, "g3": BIT},
        selection,
        "collapsed indicator",
        "enumeration; conjugate normal",
        n_iter=60_000,
    ),
    "censoring": Exact(
        "k ~ dgamma(2, 1)  for (i in 1:3) { t[i] ~ dexp(k)  c[i] ~ dinterval(t[i], 1.5) }",
        {"t": [0.4, np.nan, np.nan], "c": [0, 0, 1]},
        {"k": between(0, 7), "t[3]": between(1.5, 401.5, 8000)},
        lambda k, last: 3 * np.log(k) - k * (1.4 + last) + np.log(-np.expm1(-1.5 * k)),
        "integrated out",
        "integrated out",
    ),
    "observed sum of counts": Exact(
        "p ~ dbeta(2, 2)  a ~ dbin(p, 30)  b ~ dpois(9)  s ~ dsum(a, b)",
        {"s": 25},
        {"a": np.arange(26)},
        lambda a: betaln(a + 2, 32 - a) - gammaln(a + 1) - gammaln(31 - a) + poisson(25 - a, 9),
        "slice",
        "slice",
    ),
    "observed sum of reals": Exact(
        "a ~ dgamma(2, 1)  b ~ dgamma(3, 2)  s ~ dsum(a, b)",
        {"s": 4},
        {"a": between(0, 4)},
        lambda a: np.log(a) + a + 2 * np.log(4 - a),
        "Hamiltonian",
        "slice",
    ),
    "integer slice in lockstep": Exact(
        "for (i in 1:40) { n[i] ~ dnegbin(0.1, 3)  y[i] ~ dnorm(sqrt(n[i]), 1) }  last <- n[40]",
        {"y": np.linspace(9, 2, 40)},
        {"last": np.arange(200)},
        lambda n: stats.nbinom.logpmf(n, 3, 0.1) + normal(2, np.sqrt(n)),
        "slice",
        "slice",
    ),
    "continuous slice in lockstep": Exact(
        "for (i in 1:40) { u[i] ~ dlogis(0, 1)  y[i] ~ dbin(phi(u[i]), 39) }  first <- u[1]",
        {"y": np.arange(40)},
        {"first": between(-25, 0, 2000)},
        lambda u: stats.logistic.logpdf(u) + 39 * stats.norm.logsf(u),
        "Hamiltonian",
        "slice",
    ),
    "removal sampling": Exact(
        "p ~ dbeta(4, 4)  N[1] ~ dpois(30)  for (j in 1:3) { y[j] ~ dbin(p, N[j])  N[j + 1] <- N[j] - y[j] }",
        {"y": [12, 7, 2]},
        {"N[1]": np.arange(21, 80), "p": between(0, 1)},
        lambda n, p: (
            stats.beta.logpdf(p, 4, 4)
            + poisson(n, 30)
            + binomial(12, n, p)
            + binomial(7, n - 12, p)
            + binomial(2, n - 19, p)
        ),
        "a tail that can be bounded",
        "slice",
    ),
    "Gibbs moves beside NUTS": Exact(
        "a ~ dnorm(0, 1)  b ~ dnorm(0, 1)  y ~ dunif(a - exp(b), a + exp(b))  w ~ dunif(a - 1, a + 1)",
        {"y": 1.5, "w": 0.5},
        {"a": between(-0.5, 1.5, 1000), "b": between(-5, 5, 1000)},
        lambda a, b: normal(a) + normal(b) - b + np.log(abs(1.5 - a) < np.exp(b)),
        "Hamiltonian; slice",
        "slice",
    ),
    "Dirichlet draws beside a row that NUTS moves": Exact(
        """P[1, 1:2] ~ ddirch(a)  b ~ dnorm(0, 1)  P[2, 1] <- ilogit(b)  P[2, 2] <- 1 - P[2, 1]  u <- P[1, 1]
        k ~ dcat(w)  for (i in 1:12) { y[i] ~ dcat(P[row[k], ]) }""",
        {"a": [2, 2], "w": np.ones(18), "row": [1] * 3 + [2] * 15, "y": [1] * 9 + [2] * 3},
        {"u": between(0, 1), "b": between(-6, 6)},
        lambda u, b: (
            np.log(u * (1 - u))
            + normal(b)
            + logsumexp(np.broadcast_arrays(binomial(9, 12, u), np.log(5) + binomial(9, 12, expit(b))), axis=0)
        ),
        "conjugate Dirichlet; Hamiltonian",
        "conjugate Dirichlet",
    ),
}


@pytest.mark.parametrize(("name", "samplers"), runs(CASES))
def test_the_posterior_is_exact(name, samplers):
    CASES[name].check(samplers)


@pytest.mark.parametrize("duration", [0, hamiltonian._TURN], ids=["NUTS", "fixed length"])
@pytest.mark.parametrize("name", ["Poisson regression", "funnel with weak data", "occupancy"])
def test_each_kind_of_path_is_exact(name, duration, monkeypatch):
    monkeypatch.setattr(hamiltonian, "_TURN", duration)
    chains = CASES[name].check("auto")._runner.chains
    for state in chains.states:
        assert bool(chains.plan.hamiltonian.surface(state).tuning.duration) == bool(duration)


def test_a_jacobian_that_is_a_tenth_too_weak_is_caught(monkeypatch):
    monkeypatch.setattr(noncentring, "log", lambda pivot: 0.9 * ops.log(pivot))
    with pytest.raises(WrongPosterior):
        CASES["effects with offsets"].check("auto")
