"""Summing out discrete nodes that form more than chains, and counts up to a bound."""

from dataclasses import replace

import numpy as np
import pytest
from sampler_harness import Calibration, Exact, WrongPosterior, between, columns, fit, plan_of
from scipy import stats
from scipy.special import expit

from pyjags_lite.samplers.marginal.circuit import configurations

JOINTLY, HELD = "summed out jointly", "summed out jointly; above its truncation bound; slice"
SWITCHES = "for (j in 1:n) { g[j] ~ dbern(0.5) }  "
BINARY, CHANCES = np.arange(2), between(0, 1, 60)
bernoulli, binomial, normal = stats.bernoulli.logpmf, stats.binom.logpmf, stats.norm.logpdf


def fork(p, w, *z):
    sites = sum(bernoulli(z[j], w * (j + 1) / 4) + binomial(0, 2, p * z[j]) for j in range(3))
    return binomial(2, 5, p) + bernoulli(w, 0.8) + sites


def history(s, z, y):
    """A Jolly-Seber individual: it enters once, and is never seen before that or after it dies."""
    total, waiting = bernoulli(z[0], 0.3), 1
    for t in range(1, len(y)):
        waiting = waiting * (1 - z[t - 1])
        total = total + bernoulli(z[t], s * z[t - 1] + 0.3 * waiting)
    return total + sum(bernoulli(seen, 0.4 * alive) for seen, alive in zip(y, z, strict=True))


SEEN = np.array([[0, 0, 0, 0, 0, 0, 0], [0, 0, 1, 0, 1, 0, 0], [0, 0, 1, 0, 1, 0, 0], [0, 1, 0, 0, 0, 0, 0]])


def jolly_seber(waiting, more=""):
    """The third individual is like the second, so it is never listed."""

    def log_density(s, *z):
        others = [np.exp(history(s, z, y)).sum(axis=tuple(range(1, 8)), keepdims=True) for y in SEEN[[0, 1, 3]]]
        return np.log(others).sum(axis=0) + history(s, z, SEEN[2])

    code = f"""s ~ dunif(0, 1)
    for (i in 1:4) {{
      z[i, 1] ~ dbern(0.3)  {more}
      for (t in 2:7) {{ {waiting}  z[i, t] ~ dbern(chance[i, t]) }}
      for (t in 1:7) {{ y[i, t] ~ dbern(0.4 * z[i, t])  out[i, t] <- 1 - z[i, t] }}
    }}"""
    axes = {"s": CHANCES} | {f"z[3,{t}]": BINARY for t in (1, 2, 6, 7)}

    def marginal(s, first, second, sixth, seventh):
        whole = log_density(*np.meshgrid(s.ravel(), *[BINARY] * 7, indexing="ij", sparse=True))
        return np.log(np.exp(whole).sum(axis=(3, 4, 5)))

    return Exact(code, {"y": SEEN}, axes, marginal, JOINTLY)


TABLE = np.array([[[0.7, 0.3, 0.0], [0.2, 0.2, 0.6]], [[0.0, 0.5, 0.5], [0.1, 0.8, 0.1]]])


def loop(m, a, b, c, d):
    parents = bernoulli(a, 0.4) + bernoulli(b, 0.2 + 0.5 * a) + bernoulli(c, 0.9 - 0.6 * a)
    return normal(m) + parents + np.log(TABLE[b, c, d - 1]) + normal(1.5, m + d - 2 * a) + normal(0.5, b * m)


def rescaled(s, u, a, b, c):
    return normal(u, 3 * a * b * c, s) + normal(2, u) + bernoulli(a, 0.8) + bernoulli(b, 0.8) + bernoulli(c, 0.7)


EXACT = {
    "fork": Exact(
        """p ~ dunif(0, 1)  k ~ dbin(p, 5)  w ~ dbern(0.8)
        for (j in 1:3) { z[j] ~ dbern(w * j / 4)  y[j] ~ dbin(p * z[j], 2) }""",
        {"k": 2, "y": [0, 0, 0]},
        {"p": CHANCES, "w": BINARY, "z[1]": BINARY, "z[2]": BINARY, "z[3]": BINARY},
        fork,
        JOINTLY,
    ),
    "fork whose likelihood underflows": Exact(
        "w ~ dbern(0.5)  for (j in 1:1500) { z[j] ~ dbern(0.5 + 0.0003 * w)  y[j] ~ dnorm(z[j], 1) }",
        {"y": np.tile([0.5, 60], 750)},
        {"w": BINARY},
        lambda w: 750 * np.log(0.5 + 0.0003 * w),
        JOINTLY,
        n_iter=3000,
    ),
    "long memory by a product": jolly_seber("chance[i, t] <- s * z[i, t - 1] + 0.3 * prod(out[i, 1:(t - 1)])"),
    "long memory by a recursion": jolly_seber(
        "left[i, t] <- left[i, t - 1] * out[i, t - 1]  chance[i, t] <- s * z[i, t - 1] + 0.3 * left[i, t]",
        "left[i, 1] <- 1",
    ),
    "network with a loop": Exact(
        """m ~ dnorm(0, 1)  a ~ dbern(0.4)  b ~ dbern(0.2 + 0.5 * a)  c ~ dbern(0.9 - 0.6 * a)
        d ~ dcat(table[b + 1, c + 1, ])  y ~ dnorm(m + d - 2 * a, 1)  x ~ dnorm(b * m, 1)""",
        {"table": TABLE, "y": 1.5, "x": 0.5},
        {"m": between(-6, 6, 200), "a": BINARY, "b": BINARY, "c": BINARY, "d": np.arange(1, 4)},
        loop,
        JOINTLY,
    ),
    "effect centred on a stored recursion": Exact(
        """s ~ dunif(0.2, 2)  all[1] <- 1  u ~ dnorm(3 * all[4], pow(s, -2))  y ~ dnorm(u, 1)
        for (t in 1:3) { z[t] ~ dbern(p[t])  all[t + 1] <- all[t] * z[t] }""",
        {"p": [0.8, 0.8, 0.7], "y": 2},
        {"s": between(0.2, 2, 60), "u": between(-4, 8, 300), "z[1]": BINARY, "z[2]": BINARY, "z[3]": BINARY},
        rescaled,
        JOINTLY,
    ),
    "count often above its bound": Exact(
        "rate ~ dgamma(12, 1)  n ~ dpois(rate)  y ~ dbern(0.5 + 0.4 * step(n - 9))",
        {"y": 1},
        {"rate": between(0, 40), "n": np.arange(80)},
        lambda rate, n: stats.gamma.logpdf(rate, 12) + stats.poisson.logpmf(n, rate) + np.log(0.5 + 0.4 * (n >= 9)),
        HELD,
    ),
    "zero-inflated count": Exact(
        "p ~ dunif(0, 0.3)  w ~ dbern(0.7)  n ~ dpois(7 * w)  for (j in 1:2) { y[j] ~ dbin(p, n) }",
        {"y": [0, 0]},
        {"p": between(0, 0.3, 100), "w": BINARY, "n": np.arange(40)},
        lambda p, w, n: bernoulli(w, 0.7) + stats.poisson.logpmf(n, 7 * w) + 2 * binomial(0, n, p),
        HELD,
    ),
}


@pytest.mark.parametrize("name", EXACT)
def test_posterior_is_exact(name):
    EXACT[name].check("auto")


def nested(g, n):
    a, p, w = g.normal(size=n), g.beta(2, 2, n), g.binomial(1, 0.7, n)
    z = g.binomial(1, w * expit(a), (4, n))
    return {"a": a, "p": p, "w": w, "z": z.T}, {"y": g.binomial(2, p * z).T}


def mixed_chains(g, n):
    m, c, z = g.normal(2, 1, n), g.binomial(1, 0.5, n), [g.binomial(1, 0.5, n)]
    for _ in range(3):
        z.append(g.binomial(1, 0.1 + 0.8 * (z[-1] == c)))
    return {"m": m, "c": c, "z": np.transpose(z)}, {"y": g.normal(m * np.array(z)).T}


def overdispersed(g, n):
    q, p = g.beta(8, 24, n), g.beta(3, 45, n)
    counts = g.negative_binomial(3, q, (2, n))
    return {"q": q, "p": p, "n": counts.T}, {"y": g.binomial(counts, p).T}


CALIBRATED = {
    "fork": Calibration(
        """a[r] ~ dnorm(0, 1)  p[r] ~ dbeta(2, 2)  w[r] ~ dbern(0.7)
        for (j in 1:4) { z[r, j] ~ dbern(w[r] * ilogit(a[r]))  y[r, j] ~ dbin(p[r] * z[r, j], 2) }""",
        nested,
        JOINTLY,
        thin=2,
    ),
    "mixture of chains": Calibration(
        """m[r] ~ dnorm(2, 1)  c[r] ~ dbern(0.5)  z[r, 1] ~ dbern(0.5)
        for (t in 2:4) { z[r, t] ~ dbern(0.1 + 0.8 * equals(z[r, t - 1], c[r])) }
        for (t in 1:4) { y[r, t] ~ dnorm(m[r] * z[r, t], 1) }""",
        mixed_chains,
        JOINTLY,
        thin=2,
    ),
    "negative binomial counts": Calibration(
        """q[r] ~ dbeta(8, 24)  p[r] ~ dbeta(3, 45)
        for (i in 1:2) { n[r, i] ~ dnegbin(q[r], 3)  y[r, i] ~ dbin(p[r], n[r, i]) }""",
        overdispersed,
        HELD,
        replicates=300,
        thin=3,
    ),
}


@pytest.mark.parametrize("name", CALIBRATED)
def test_ranks_are_uniform(name):
    CALIBRATED[name].check("auto")


def test_stored_steps_follow_the_redraw():
    case = EXACT["long memory by a recursion"]
    samples = fit(case.code, case.data, "auto", JOINTLY).sample(["z", "left"], 200)
    z, left = (columns(samples, name).reshape(-1, 4, 7) for name in ("z", "left"))
    assert np.array_equal(left[..., 1:], (1 - z[..., :-1]).cumprod(axis=-1))


@pytest.mark.parametrize(
    ("code", "data"),
    [
        (SWITCHES + "y ~ dnorm(inprod(g[1:14], 1:14), 1)  x ~ dnorm(g[15], 1)", {"y": 30, "x": 0, "n": 15}),
        (SWITCHES + "y ~ dnorm(inprod(g, 1:3), 1)", {"y": 3, "n": 3}),
        (
            SWITCHES + "m ~ dnorm(0, 1)  for (i in 1:200) { y[i] ~ dt(m + i * sum(g[1:3]), 1, 4) }  x ~ dnorm(g[4], 1)",
            {"y": np.arange(200), "x": 0, "n": 4},
        ),
        ("for (j in 1:3) { g[j] ~ dbern(0.5) }  k ~ dcat(c(1, 1, 1))  y ~ dnorm(g[k] + sum(g), 1)", {"y": 1}),
        ("for (t in 1:3) { g[t] ~ dbern(0.5)  x[t + 1] <- x[t] / 3 + g[t] }  x[1] <- 1  y ~ dnorm(x[4], 1)", {"y": 1}),
        (
            "x[1] ~ dnorm(0, 1)  for (t in 1:3) { g[t] ~ dbern(0.5)  x[t + 1] <- x[t] + g[t] }  y ~ dnorm(x[4], 1)",
            {"y": 1},
        ),
        ("rate ~ dgamma(1, 0.01)  n ~ dpois(rate)  y ~ dnorm(n, 1)", {"y": 200}),
        ("n ~ dpois(500)  y ~ dnorm(n / 500, 1)", {"y": 1}),
        ("n ~ dpois(3)  m ~ dpois(n)  y ~ dnorm(n + m, 1)", {"y": 2}),
    ],
    ids=[
        "too many configurations",
        "variable selection",
        "too much work",
        "subscripted",
        "fractions",
        "continuous recursion",
        "large data",
        "large prior",
        "counts that meet",
    ],
)
def test_it_declines(code, data):
    assert JOINTLY not in plan_of(fit(code, data, "auto", n_chains=1))


def test_summing_below_the_bound_from_above_it_spoils_the_posterior(monkeypatch):
    gate = configurations._Summer._gate

    def open_gate(self, free, top):
        factor = gate(self, free, top)
        return replace(factor, expr=0 * factor.expr)

    monkeypatch.setattr(configurations._Summer, "_gate", open_gate)
    with pytest.raises(WrongPosterior):
        EXACT["count often above its bound"].check("auto")
