"""Models that look as if a fast method applied, and hard posteriors. Each must come out right under either plan."""

import numpy as np
import pytest
from sampler_harness import Exact, assert_mean, assert_same_law, between, fit, runs
from scipy import stats
from scipy.special import betaln, gammaln, log_expit, polygamma

from pyjags_lite import JagsError

normal, poisson, binomial = stats.norm.logpdf, stats.poisson.logpmf, stats.binom.logpmf
REAL, POSITIVE, UNIT, BIT = between(-7, 7, 700), between(0, 14, 1400), between(0, 1), np.arange(2)
BOTH = ["auto", "gibbs"]


def one(code, data, points, log_density, gibbs="slice", **options):
    return Exact(code, data, {"x": points}, log_density, gibbs=gibbs, **options)


def wishart_mixture(first, second):
    """The marginal likelihood of each assignment of two observations to two precisions."""
    y, rates, total = np.array([[1.5, 1.0], [-0.3, 0.4]]), (np.eye(2), 6 * np.eye(2)), 0
    for k, rate in enumerate(rates, 1):
        count = (first == k) * 1 + (second == k)
        scatter = sum((z == k)[..., None, None] * np.outer(v, v) for z, v in zip((first, second), y, strict=True))
        df = 3 + count
        total += 1.5 * np.linalg.slogdet(rate)[1] - df / 2 * np.linalg.slogdet(rate + scatter)[1]
        total += gammaln(df / 2) + gammaln((df - 1) / 2)
    return total


def separated(law, trials):
    """However large the slope is, the likelihood stays put, and only the prior holds it back."""
    signs, centres = np.array([-1.2, -0.4, 0.3, 0.9]), between(-6, 6, 100)
    return Exact(
        f"x ~ dnorm(0, 1)  m ~ dnorm(0, 1)  for (i in 1:4) {{ y[i] ~ {law.format('ilogit(exp(x) * w[i] + m)')} }}",
        {"w": signs, "y": trials * (signs > 0)},
        {"x": between(-6, 6), "m": centres},
        lambda x, m: normal(x) + normal(m) + trials * sum(log_expit(np.sign(w) * (np.exp(x) * w + m)) for w in signs),
    )


CASES = {
    "separated Bernoulli data": separated("dbern({})", 1),
    "separated binomial data": separated("dbin({}, 3)", 3),
    "separated data under a vague log slope": one(
        "x ~ dnorm(0, 0.0025)  y ~ dbin(ilogit(0.7 * exp(x) - 1), 3)",
        {"y": 3},
        between(-120, 120, 2400),
        lambda x: normal(x, 0, 20) + 3 * log_expit(0.7 * np.exp(x) - 1),
    ),
    "counts with no overdispersion": one(
        "x ~ dnorm(0, 1)  for (i in 1:5) { g[i] ~ dgamma(exp(x), exp(x))  y[i] ~ dpois(3 * g[i]) }",
        {"y": [3, 4, 2, 3, 5]},
        between(-6, 6),
        lambda x: normal(x) + sum(stats.nbinom.logpmf(y, np.exp(x), 1 / (1 + 3 / np.exp(x))) for y in [3, 4, 2, 3, 5]),
    ),
    "truncated normal likelihood": one(
        "x ~ dnorm(0, 1)  y ~ dnorm(x, 1) T(0,)",
        {"y": 0.3},
        REAL,
        lambda x: normal(x) + normal(0.3, x) - stats.norm.logcdf(x),
    ),
    "truncated Poisson likelihood": one(
        "x ~ dgamma(2, 1)  y ~ dpois(x) T(1,)", {"y": 1}, POSITIVE, lambda x: 2 * np.log(x) - x - np.log(np.expm1(x))
    ),
    "truncated gamma prior": one(
        "x ~ dgamma(2, 1) T(2,)  y ~ dpois(x)", {"y": 1}, between(2, 14), lambda x: 2 * np.log(x) - 2 * x
    ),
    "exponential prior": one(
        "x ~ dexp(2)  y ~ dpois(3 * x)", {"y": 4}, POSITIVE, lambda x: 4 * np.log(x) - 5 * x, "conjugate gamma"
    ),
    "chi-square prior": one(
        "x ~ dchisqr(3)  y ~ dnorm(0, x)", {"y": 2}, POSITIVE, lambda x: np.log(x) - 2.5 * x, "conjugate gamma"
    ),
    "exponential prior on a mean": one("x ~ dexp(1)  y ~ dnorm(x, 1)", {"y": 1}, POSITIVE, lambda x: normal(1, x) - x),
    "mean and precision at once": one(
        "x ~ dgamma(2, 1)  y ~ dnorm(x, x)", {"y": 2}, POSITIVE, lambda x: np.log(x) - x + normal(2, x, x**-0.5)
    ),
    "shape and rate at once": one(
        "x ~ dgamma(3, 2)  y ~ dgamma(x, x)",
        {"y": 2},
        POSITIVE,
        lambda x: 2 * np.log(x) - 2 * x + stats.gamma.logpdf(2, x, scale=1 / x),
    ),
    "a product with itself": one(
        "x ~ dnorm(0.3, 1)  y ~ dnorm(x * x, 1)", {"y": 1.5}, REAL, lambda x: normal(x, 0.3) + normal(1.5, x * x)
    ),
    "twice in a sum of several": one(
        "x ~ dnorm(0, 1)  y ~ dnorm(sum(x, 1, x), 1)",
        {"y": 4},
        REAL,
        lambda x: normal(x) + normal(4, 2 * x + 1),
        "conjugate normal",
    ),
    "a rate in a sum of several": one(
        "x ~ dgamma(2, 1)  y ~ dpois(sum(x, 3))", {"y": 4}, POSITIVE, lambda x: np.log(x) - x + poisson(4, x + 3)
    ),
    "a subscript picks it or its square": one(
        "x ~ dnorm(0, 1)  m[1] <- x  m[2] <- x * x  k ~ dcat(w)  y ~ dnorm(m[k], 1)",
        {"y": 2, "w": [1, 1]},
        REAL,
        lambda x: normal(x) + np.logaddexp(normal(2, x), normal(2, x * x)),
    ),
    "it is picked and is also the subscript": one(
        "for (j in 1:2) { m[j] ~ dnorm(0, 1) }  x <- m[1]  y ~ dnorm(m[1 + step(m[1])], 1)",
        {"y": -1},
        REAL,
        lambda x: normal(x) + np.where(x < 0, normal(-1, x), normal(-1, 0, 2**0.5)),
    ),
    "picked twice": one(
        "for (j in 1:2) { m[j] ~ dnorm(0, 1)  k[j] ~ dcat(w) }  x <- m[1]  y ~ dnorm(m[k[1]] + m[k[2]], 1)",
        {"y": 3, "w": [1, 1]},
        REAL,
        lambda x: (
            normal(x) + np.log(sum(np.exp(normal(3, a * x, np.hypot(1, 2 - a))) * w for a, w in enumerate([1, 2, 1])))
        ),
        "enumeration",
    ),
    "ordered means of a mixture": Exact(
        """m[1] ~ dnorm(0, 1)  m[2] ~ dnorm(0, 1) T(m[1],)  k ~ dcat(w)  y ~ dnorm(m[k], 1)
        x <- m[1]  gap <- m[2] - m[1]""",
        {"y": 2, "w": [1, 1]},
        {"x": REAL, "gap": between(0, 9)},
        lambda x, gap: (
            normal(x) + normal(x + gap) - stats.norm.logsf(x) + np.logaddexp(normal(2, x), normal(2, x + gap))
        ),
    ),
    "uniform likelihood": one(
        "x ~ dgamma(2, 1)  for (i in 1:2) { y[i] ~ dunif(0, x) }",
        {"y": [0.5, 2]},
        POSITIVE,
        lambda x: np.log(x > 2) - np.log(x) - x,
    ),
    "unknown binomial size": Exact(
        "n ~ dcat(w)  p ~ dbeta(2, 2)  y ~ dbin(p, n)",
        {"y": 4, "w": np.ones(12)},
        {"n": np.arange(1, 13), "p": UNIT},
        lambda n, p: np.log(p * (1 - p)) + binomial(4, n, p),
        gibbs="enumeration; conjugate beta",
    ),
    "a latent count of an unknown size": Exact(
        "n ~ dpois(4)  k ~ dbin(0.6, n)  y ~ dnorm(k, 1)",
        {"y": 4.5},
        {"n": np.arange(30), "k": np.arange(30)},
        lambda n, k: poisson(n, 4) + binomial(k, n, 0.6) + normal(4.5, k),
    ),
    "mixture of Wishart precisions": Exact(
        """for (k in 1:2) { W[1:2, 1:2, k] ~ dwish(R[, , k], 3)  z[k] ~ dcat(w)  y[k, 1:2] ~ dmnorm(m, W[, , z[k]]) }
        first <- z[1]  second <- z[2]""",
        {"y": [[1.5, 1], [-0.3, 0.4]], "w": [1, 1], "m": [0, 0], "R": np.stack([np.eye(2), 6 * np.eye(2)], axis=2)},
        {"first": BIT + 1, "second": BIT + 1},
        wishart_mixture,
        gibbs="conjugate Wishart",
    ),
    "a scaled Wishart precision": one(
        "W ~ dwish(R, 3)  y ~ dmnorm(m, 4 * W)  x <- W[1, 1]",
        {"R": np.eye(2), "m": [0, 0], "y": [1, 0]},
        POSITIVE / 2,
        lambda x: stats.chi2.logpdf(5 * x, 4),
    ),
    "Dirichlet weights under part of themselves": one(
        "p ~ ddirch(a)  y ~ dcat(p[1:2])  x <- p[1] + p[2]",
        {"a": [1, 2, 3], "y": 1},
        UNIT,
        lambda x: stats.beta.logpdf(x, 3, 3),
    ),
    "elements with different children": Exact(
        """for (j in 1:3) { g[j] ~ dgamma(2, 1) }  a <- g[1]  b <- g[2]  c <- g[3]
        y ~ dpois(g[1])  v ~ dnorm(g[2], 1)  w ~ dexp(g[3])""",
        {"y": 3, "v": 1, "w": 2},
        dict.fromkeys("abc", between(0, 12, 200)),
        lambda a, b, c: 4 * np.log(a) - 2 * a + np.log(b) - b + normal(1, b) + 2 * np.log(c) - 3 * c,
        gibbs="conjugate gamma; slice",
    ),
    "a fork is no chain": Exact(
        """root ~ dbern(0.3)  last <- z[3]
        for (i in 1:3) { z[i] ~ dbern(0.2 + 0.6 * root)  y[i] ~ dnorm(z[i], 1) }""",
        {"y": [1.5, 0.8, -0.4]},
        {"root": BIT, "last": BIT},
        lambda root, last: (
            binomial(root, 1, 0.3)
            + sum(np.logaddexp(*[binomial(z, 1, 0.2 + 0.6 * root) + normal(y, z) for z in BIT]) for y in (1.5, 0.8))
            + binomial(last, 1, 0.2 + 0.6 * root)
            + normal(-0.4, last)
        ),
    ),
    "a ring is no chain": Exact(
        "a ~ dbern(0.3)  b ~ dbern(0.2 + 0.5 * a)  c ~ dbern(0.1 + 0.7 * b)  y ~ dnorm(a - 2 * c, 1)",
        {"y": -0.8},
        dict.fromkeys("abc", BIT),
        lambda a, b, c: (
            binomial(a, 1, 0.3)
            + binomial(b, 1, 0.2 + 0.5 * a)
            + binomial(c, 1, 0.1 + 0.7 * b)
            + normal(-0.8, a - 2 * c)
        ),
    ),
    "a chain of unequal ranges": Exact(
        "a ~ dbin(0.4, 5)  b ~ dbin(0.5, a)  c ~ dbern((1 + b) / 7)  y ~ dnorm(c, 2)",
        {"y": 1.2},
        {"a": np.arange(6), "b": np.arange(6), "c": BIT},
        lambda a, b, c: binomial(a, 5, 0.4) + binomial(b, a, 0.5) + binomial(c, 1, (1 + b) / 7) - (1.2 - c) ** 2,
    ),
    "a step function": Exact(
        "x ~ dnorm(0, 1)  b ~ dnorm(0, 1)  y ~ dnorm(b + 2 * step(x - 0.5), 2)",
        {"y": 2.5},
        {"x": REAL, "b": REAL},
        lambda x, b: normal(x) + normal(b) + normal(2.5, b + 2 * (x > 0.5), 0.5**0.5),
        "x: slice; b: Hamiltonian",
    ),
    "a long sum, followed by its change": Exact(
        """for (j in 1:60) { b[j] ~ dnorm(0.1, 4) }  level[1] <- b[1]
        for (j in 2:60) { level[j] <- level[j - 1] + b[j] }
        y ~ dnorm(level[60], 0.5)  w ~ dpois(exp(level[20] / 2))  x <- level[20]""",
        {"y": 3, "w": 7},
        {"x": between(-5, 9)},
        lambda x: normal(x, 2, 5**0.5) + normal(3, x + 4, 12**0.5) + poisson(7, np.exp(x / 2)),
        gibbs="conjugate normal; slice",
    ),
    "a rate that a neighbour switches off": Exact(
        "x ~ dgamma(2, 1)  z ~ dbern(0.7)  n ~ dpois(z * x)  y ~ dbin(0.3, n)",
        {"y": 0},
        {"x": POSITIVE, "z": BIT, "n": np.arange(40)},
        lambda x, z, n: np.log(x) - x + binomial(z, 1, 0.7) + poisson(n, z * x) + n * np.log(0.7),
    ),
    "one count thinned into another": Exact(
        "n ~ dpois(8)  k ~ dpois(n / 2)  y ~ dbin(0.5, k)  w ~ dbin(0.4, n)",
        {"y": 3, "w": 2},
        {"n": np.arange(45), "k": np.arange(45)},
        lambda n, k: poisson(n, 8) + poisson(k, n / 2) + binomial(3, k, 0.5) + binomial(2, n, 0.4),
    ),
    "a censored count": Exact(
        "x ~ dgamma(3, 1)  n ~ dpois(x)  c ~ dinterval(n, 4)  y ~ dbin(0.3, n)",
        {"c": 1, "y": 1},
        {"x": between(0, 25), "n": np.arange(5, 50)},
        lambda x, n: 2 * np.log(x) - x + poisson(n, x) + binomial(1, n, 0.3),
    ),
    "a Dirichlet node's children are latent and truncated": one(
        "p ~ ddirch(a)  k ~ dcat(p) T(2,)  y ~ dnorm(k, 1)  x <- p[1]",
        {"a": [2, 1, 1], "y": 3},
        UNIT,
        lambda x: stats.beta.logpdf(x, 2, 2),
    ),
    "a Wishart node's child is partly missing": one(
        "W ~ dwish(R, 4)  y ~ dmnorm(m, W)  x <- W[1, 1] - W[1, 2]^2 / W[2, 2]",
        {"R": np.eye(2), "m": [0, 0], "y": [1.5, np.nan]},
        POSITIVE,
        lambda x: stats.chi2.logpdf(3.25 * x, 4),
        "",
    ),
    "a tiny gamma shape": one(
        "x ~ dunif(0, 0.02)  for (i in 1:3) { g[i] ~ dgamma(x, 1)  y[i] ~ dpois(g[i]) }",
        {"y": [0, 0, 1]},
        UNIT / 50,
        lambda x: np.log(x) - 3 * x * np.log(2),
    ),
    "tiny beta shapes": one(
        "x ~ dunif(0, 0.02)  for (i in 1:3) { p[i] ~ dbeta(x, 0.01)  y[i] ~ dbin(p[i], 5) }",
        {"y": [0, 5, 2]},
        UNIT / 50,
        lambda x: sum(betaln(x + y, 5.01 - y) - betaln(x, 0.01) for y in (0, 5, 2)),
    ),
    "tiny Dirichlet shapes": one(
        "x ~ dunif(0, 0.02)  p ~ ddirch(rep(x, 3))  y ~ dmulti(p, 4)",
        {"y": [3, 0, 1]},
        UNIT / 50,
        lambda x: gammaln(3 * x) - gammaln(3 * x + 4) + gammaln(x + 3) + gammaln(x + 1) - 2 * gammaln(x),
        "conjugate Dirichlet",
    ),
}


@pytest.mark.parametrize(("name", "samplers"), runs(CASES))
def test_the_posterior_is_exact(name, samplers):
    CASES[name].check(samplers)


def test_a_chain_whose_best_path_is_locally_hopeless():
    """State 0 loses 1000 at the first step, and wins 1200 back."""
    code = """x ~ dnorm(0, 1)  z[1] ~ dbern(0.5)  for (i in 2:4) { z[i] ~ dbern(z[i - 1]) }
    for (i in 1:4) { y[i] ~ dnorm(z[i] + x / 2000, 2000) }"""
    y = [1, 0.3, 0.3, 0.3]
    one(code, {"y": y}, REAL, lambda x: normal(x) + sum(normal(v, x / 2000, 2000**-0.5) for v in y)).check("auto")


@pytest.mark.parametrize("samplers", BOTH)
def test_the_log_of_a_gamma_node_that_underflows(samplers):
    model = fit("g ~ dgamma(0.001, 1)  y ~ dpois(g)  x <- log(g)", {"y": 0}, samplers)
    draws = model.sample("x", 20_000).column("x")
    assert_mean("log g", draws, polygamma(0, 0.001) - np.log(2), polygamma(1, 0.001), 1000)


@pytest.mark.parametrize("samplers", BOTH)
@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_data_on_an_extreme_scale(scale, samplers):
    y = np.array([2.1, 3.4, 1.7, 4.0, 2.9, 3.3, 2.2, 3.8])
    code = "m ~ dnorm(0, pow(100 * k, -2))  s ~ dunif(0, 5 * k)  for (i in 1:8) { y[i] ~ dnorm(m, pow(s, -2)) }"
    axes = {"a": between(-3, 9), "b": between(0, 5)}
    law = lambda a, b: normal(a, 0, 100) + sum(normal(value, a, b) for value in y)  # noqa: E731
    Exact(f"{code}  a <- m / k  b <- s / k", {"y": y * scale, "k": scale}, axes, law).check(samplers)


COLLINEAR = """a ~ dnorm(0, 1e-6)  b ~ dnorm(0, 1e-6)  both <- a + 2 * b
for (i in 1:40) { y[i] ~ dnorm(a * x[i] + b * 2 * x[i], 1) }"""


def test_collinear_predictors_are_right_or_flagged():
    x, points = np.linspace(-2, 2, 40), between(-6, 6)
    weights = stats.norm.pdf(points) / stats.norm.pdf(points).sum()
    automatic, gibbs = (fit(COLLINEAR, {"x": x, "y": x}, s, n_chains=4).sample(["a", "both"], 5000) for s in BOTH)
    for samples in (automatic, gibbs):
        assert_same_law("a + 2 b", (samples.column("both") - 1) * np.sqrt(x @ x), points, weights)
    assert_same_law("a", automatic.column("a") / np.sqrt(0.8e6), points, weights)
    assert gibbs.summary().loc["a", "r_hat"] > 1.1


@pytest.mark.parametrize("samplers", BOTH)
@pytest.mark.parametrize(
    "code",
    [
        "x ~ dflat()  b ~ dflat()  y ~ dnorm(x + b, 1)",
        "x ~ dflat()  y ~ dbern(ilogit(x))",
        "x ~ dflat()  y ~ dnorm(0 * x, 1)",
    ],
)
def test_an_improper_posterior_never_looks_converged(code, samplers):
    try:
        summary = fit(code, {"y": 1}, samplers, n_chains=4).sample("x", 2000).summary()
    except JagsError:
        return
    assert not summary.loc["x", "r_hat"] < 1.05


DESIGN = np.random.default_rng(1).normal(size=(12, 2))
PRIORS = "for (j in 1:2) { b[j] ~ dnorm(0, 1) }"
LINEAR = {"x": DESIGN, "y": np.arange(12) % 2}
GROUPS = "s ~ dunif(0, 5)  for (j in 1:4) { u[j] ~ dnorm(0, pow(s, -2)) }"


def regression(line):
    return f"{PRIORS}  for (i in 1:12) {{ {line} }}", LINEAR


SPELLINGS = {
    "inprod": (
        regression("y[i] ~ dnorm(inprod(x[i, ], b), 1)"),
        regression("y[i] ~ dnorm(b[1] * x[i, 1] + x[i, 2] * b[2], 1)"),
    ),
    "Bernoulli": [
        (f"p ~ dbeta(1, 2)  for (i in 1:3) {{ z[i] ~ {law}  y[i] ~ dnorm(z[i], 1) }}", {"y": [0, 1, 2]})
        for law in ("dbern(p)", "dbin(p, 1)")
    ],
    "link": (
        regression("logit(p[i]) <- inprod(x[i, ], b)  y[i] ~ dbern(p[i])"),
        regression("y[i] ~ dbern(1 / (1 + exp(-inprod(x[i, ], b))))"),
    ),
    "layout": (
        (f"{GROUPS}  for (i in 1:12) {{ y[i] ~ dnorm(u[g[i]], 1) }}", {"y": DESIGN[:, 0], "g": np.arange(12) % 4 + 1}),
        (
            f"{GROUPS}  for (i in 1:3) {{ for (j in 1:4) {{ y[i, j] ~ dnorm(u[j], 1) }} }}",
            {"y": DESIGN[:, 0].reshape(3, 4)},
        ),
    ),
}


@pytest.mark.parametrize("samplers", BOTH)
@pytest.mark.parametrize("name", SPELLINGS)
def test_two_spellings_get_one_plan(name, samplers):
    first, second = (fit(code, data, samplers, n_chains=1).samplers() for code, data in SPELLINGS[name])
    assert first.to_dict() == second.to_dict()


@pytest.mark.parametrize(
    "effect", ["dgamma(pow(s, -2), pow(s, -2) / 3)", "dbeta(pow(s, -2), pow(s, -2))", "dnorm(3, pow(s, -2))"]
)
def test_effects_whose_spread_may_vanish_do_not_trap_the_chain(effect):
    """The data say nothing, so the spread keeps its prior, but for the 0.2% of it that paths may not enter."""
    code = f"s ~ dgamma(0.5, 2)  for (i in 1:40) {{ g[i] ~ {effect}  y[i] ~ dnorm(g[i], 1e-8) }}"
    draws = fit(code, {"y": np.zeros(40)}, "auto", "rescaled").sample("s", 30_000).column("s")
    for share in (0.1, 0.5):
        below = draws < stats.gamma.ppf(share, 0.5, scale=0.5)
        assert_mean(f"the share below the {share} quantile", below, share, share * (1 - share), 1000)


@pytest.mark.parametrize("size", [24, 200])
def test_noise_does_not_vanish_where_latent_nodes_can_fit_the_data_exactly(size):
    """The joint density rises without limit as s falls, so a climb must leave s alone."""
    y, points = 1.5 * stats.norm.ppf(between(0, 1, size)), between(0, 3)
    code = f"s ~ dunif(0, 3)  for (i in 1:{size}) {{ v[i] ~ dnorm(0, 1)  y[i] ~ dnorm(v[i], pow(s, -2)) }}"
    weights = np.exp(normal(y[:, None], 0, np.hypot(1, points)).sum(axis=0))
    draws = fit(code, {"y": y}, "auto", n_chains=4).sample("s", 40_000).column("s")
    assert_same_law("s", draws, points, weights / weights.sum(), min_ess=400)
