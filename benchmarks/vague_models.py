"""Small models with vague priors as people write them, and simulators of their priors. All data are synthetic.

A simulator returns the unknowns and the data, or None for data that nobody would collect. That choice looks at the
data alone, so it leaves each posterior as it is.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

type Simulated = tuple[dict, dict] | None


class Kind(NamedTuple):
    code: str
    simulate: Callable[[np.random.Generator], Simulated]


KINDS: dict[str, Kind] = {}
GROUPS = np.repeat(np.arange(8), 5)


def kind(code: str) -> Callable:
    return lambda simulate: KINDS.setdefault(simulate.__name__, Kind(f"model {{ {code} }}", simulate))


def vague_gamma(g: np.random.Generator, size: int | None = None, shape: float = 0.001) -> np.ndarray:
    """dgamma(shape, shape), by its log. What would underflow gives data that are turned down anyway."""
    return np.exp(np.maximum(np.log(g.gamma(shape + 1, size=size) / shape) - g.exponential(size=size) / shape, -200))


@kind("""a ~ dnorm(0, 1e-12)  b ~ dnorm(0, 1e-6)  tau ~ dgamma(0.001, 0.001)
    for (i in 1:25) { y[i] ~ dnorm(a + b * year[i], tau) }""")
def regression_on_years(g: np.random.Generator) -> Simulated:
    a, b, tau, year = g.normal(0, 1e6), g.normal(0, 1e3), vague_gamma(g), np.arange(1995, 2020)
    y = g.normal(a + b * year, tau**-0.5)
    return ({"a": a, "b": b, "tau": tau}, {"y": y, "year": year}) if y.std() < 1e9 else None


@kind("""mu ~ dnorm(0, 1e-12)  tau ~ dgamma(0.001, 0.001)  tu ~ dgamma(0.001, 0.001)
    for (j in 1:8) { a[j] ~ dnorm(mu, tu) }  for (i in 1:40) { y[i] ~ dnorm(a[g[i]], tau) }""")
def groups_with_gamma_precisions(g: np.random.Generator) -> Simulated:
    mu, (tau, tu) = g.normal(0, 1e6), vague_gamma(g, 2)
    y = g.normal(g.normal(mu, tu**-0.5, 8)[GROUPS], tau**-0.5)
    return ({"mu": mu, "tau": tau, "tu": tu}, {"y": y, "g": GROUPS + 1}) if y.std() < 1e8 else None


@kind("""ls ~ dnorm(0, 0.01)  mu ~ dnorm(0, 1e-4)
    for (j in 1:8) { th[j] ~ dnorm(mu, exp(-2 * ls))  y[j] ~ dnorm(th[j], pow(se[j], -2)) }""")
def meta_analysis_on_log_sd(g: np.random.Generator) -> Simulated:
    ls, mu, se = g.normal(0, 10), g.normal(0, 100), np.linspace(8, 18, 8)
    y = g.normal(g.normal(mu, np.exp(ls), 8), se)
    return ({"ls": ls, "mu": mu}, {"y": y, "se": se}) if y.std() < 1e4 else None


@kind("""a ~ dnorm(0, 0.001)  b ~ dnorm(0, 0.001)
    for (i in 1:8) { y[i] ~ dbin(ilogit(a + b * dose[i]), 20) }""")
def dose_response(g: np.random.Generator) -> Simulated:
    (a, b), dose = g.normal(0, 0.001**-0.5, 2), np.linspace(1.6, 1.9, 8)
    y = g.binomial(20, expit(a + b * dose))
    return ({"a": a, "b": b}, {"y": y, "dose": dose}) if 0 < y.sum() < 160 else None


@kind("""mu ~ dnorm(0, 0.001)  sd ~ dunif(0, 100)  for (j in 1:8) { a[j] ~ dnorm(mu, pow(sd, -2)) }
    for (i in 1:40) { y[i] ~ dpois(exp(a[g[i]])) }""")
def counts_in_groups(g: np.random.Generator) -> Simulated:
    mu, sd = g.normal(0, 0.001**-0.5), g.uniform(0, 100)
    y = g.poisson(np.exp(np.minimum(g.normal(mu, sd, 8), 30))[GROUPS])
    return ({"mu": mu, "sd": sd}, {"y": y, "g": GROUPS + 1}) if y.max() < 1e5 and np.median(y) else None


@kind("""k ~ dexp(0.1)  b ~ dnorm(0, 1e-4)  c ~ dnorm(0, 0.01)
    for (i in 1:40) { y[i] ~ dweib(k, exp(b + c * treated[i])) }""")
def survival_in_days(g: np.random.Generator) -> Simulated:
    k, b, c, treated = g.exponential(10), g.normal(0, 100), g.normal(0, 10), np.arange(40) % 2
    logs = (np.log(g.exponential(size=40)) - b - c * treated) / k
    is_usual = logs.min() > -3 and 4 < logs.max() < 10
    return ({"k": k, "b": b, "c": c}, {"y": np.exp(logs), "treated": treated}) if is_usual else None


@kind("""top ~ dnorm(0, 1e-6)  k ~ dunif(0, 10)  sd ~ dunif(0, 100)
    for (i in 1:15) { y[i] ~ dnorm(top * exp(-k * t[i]), pow(sd, -2)) }""")
def decay_in_minutes(g: np.random.Generator) -> Simulated:
    top, k, sd, t = g.normal(0, 1e3), g.uniform(0, 10), g.uniform(0, 100), 60.0 * np.arange(1, 16)
    y = g.normal(top * np.exp(-k * t), sd)
    return ({"top": top, "k": k, "sd": sd}, {"y": y, "t": t}) if abs(y[:3].mean()) > 4 * y[-5:].std() + 100 else None


@kind("""k ~ dcat(rep(1, 50))  before ~ dgamma(0.01, 0.01)  after ~ dgamma(0.01, 0.01)
    for (i in 1:50) { y[i] ~ dpois(ifelse(i <= k, before, after)) }""")
def change_point(g: np.random.Generator) -> Simulated:
    k, (before, after) = g.integers(1, 51), vague_gamma(g, 2, 0.01)
    y = g.poisson(np.where(np.arange(1, 51) <= k, before, after))
    return ({"k": k, "before": before}, {"y": y}) if y[:5].any() and y[-2:].any() else None


@kind("""a ~ dnorm(0, 0.001)  b ~ dnorm(0, 0.001)
    for (i in 1:60) { z[i] ~ dbern(ilogit(a))  y[i] ~ dbin(ilogit(b) * z[i], 3) }""")
def occupancy(g: np.random.Generator) -> Simulated:
    a, b = g.normal(0, 0.001**-0.5, 2)
    y = g.binomial(3, expit(b) * g.binomial(1, expit(a), 60))
    return ({"a": a, "b": b}, {"y": y}) if 5 < np.count_nonzero(y) < 50 and y[y > 0].min() < 3 else None


@kind("""w[1:2] ~ ddirch(c(3, 1))  sd ~ dunif(0, 500)  for (k in 1:2) { mu[k] ~ dnorm(0, 1e-6) }
    for (i in 1:40) { z[i] ~ dcat(w)  y[i] ~ dnorm(mu[z[i]], pow(sd, -2)) }""")
def mixture(g: np.random.Generator) -> Simulated:
    w, sd, mu = g.beta(3, 1), g.uniform(0, 500), g.normal(0, 1e3, 2)
    return {"w[1]": w, "sd": sd, "mu[1]": mu[0]}, {"y": g.normal(mu[(g.random(40) > w) * 1], sd)}


@kind("""to ~ dgamma(0.001, 0.001)  ts ~ dgamma(0.001, 0.001)  x[1] ~ dnorm(0, 1e-10)
    for (t in 2:40) { x[t] ~ dnorm(x[t - 1], ts) }  for (t in 1:40) { y[t] ~ dnorm(x[t], to) }""")
def local_level(g: np.random.Generator) -> Simulated:
    to, ts = vague_gamma(g, 2)
    y = g.normal(g.normal(0, np.r_[1e5, np.full(39, ts**-0.5)]).cumsum(), to**-0.5)
    return ({"to": to, "ts": ts}, {"y": y}) if y.std() < 1e6 else None


@kind("""knot ~ dcat(rep(1, 24))  top ~ dnorm(0, 1e-4)  for (j in 1:2) { slope[j] ~ dnorm(0, 0.01) }  sd ~ dunif(0, 30)
    for (i in 1:24) { y[i] ~ dnorm(top + slope[1 + (i > knot)] * (i - knot), pow(sd, -2)) }""")
def broken_line(g: np.random.Generator) -> Simulated:
    knot, top, slope, sd, i = (
        g.integers(1, 25),
        g.normal(0, 100),
        g.normal(0, 10, 2),
        g.uniform(0, 30),
        np.arange(1, 25),
    )
    return {"knot": knot, "top": top, "sd": sd}, {"y": g.normal(top + slope[(i > knot) * 1] * (i - knot), sd)}


@kind("a ~ dnorm(20, 1e-3)  sd ~ dunif(0, 50)  for (i in 1:6) { y[i] ~ dnorm(a * a, pow(sd, -2)) }")
def root_of_either_sign(g: np.random.Generator) -> Simulated:
    a, sd = g.normal(20, 1e-3**-0.5), g.uniform(0, 50)
    return {"a": a, "sd": sd}, {"y": g.normal(a * a, sd, 6)}


@kind("""m ~ dbeta(1, 1)  size ~ dnorm(0, 0.01)
    for (j in 1:12) { p[j] ~ dbeta(m * exp(size), (1 - m) * exp(size))  y[j] ~ dbin(p[j], 30) }""")
def rates_with_a_vague_shape(g: np.random.Generator) -> Simulated:
    m, size = g.uniform(), g.normal(0, 10)
    y = g.binomial(30, g.beta(m * np.exp(size), (1 - m) * np.exp(size), 12))
    return ({"m": m, "size": size}, {"y": y}) if np.count_nonzero(y % 30) > 5 else None


@kind("""top ~ dunif(0, 1e5)  middle ~ dnorm(2000, 1e-4)  rate ~ dnorm(0, 1)  tau ~ dgamma(0.01, 0.01)
    for (i in 1:20) { y[i] ~ dnorm(top * ilogit(rate * (year[i] - middle)), tau) }""")
def logistic_growth(g: np.random.Generator) -> Simulated:
    top, middle, rate, tau = g.uniform(0, 1e5), g.normal(2000, 100), g.normal(), vague_gamma(g, None, 0.01)
    y = g.normal(top * expit(rate * ((year := np.arange(1980, 2020, 2)) - middle)), tau**-0.5)
    is_usual = y[-3:].min() > 3 * abs(y[:3]).max() and 20 < np.diff(y[:4], 2).std() and y[-3:].std() < y[-1] / 10
    return ({"top": top, "middle": middle, "rate": rate}, {"y": y, "year": year}) if is_usual else None
