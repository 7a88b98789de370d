"""One table holds every scalar law's density, tails, truncation, gradient and draws against SciPy and mpmath."""

import math

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from pyjags_lite.library import continuous, discrete, tails  # noqa: F401  (importing registers the laws)
from pyjags_lite.library.law import DISTRIBUTIONS
from pyjags_lite.symbolic import INF, Facts, as_expr, data, load, ops, substitute
from pyjags_lite.symbolic.derivative import gradient
from pyjags_lite.symbolic.expr import rewrite

LAWS = [
    ("dbeta", (2.5, 0.7), stats.beta(2.5, 0.7)),
    ("dchisqr", (3.5,), stats.chi2(3.5)),
    ("ddexp", (1, 2), stats.laplace(1, 0.5)),
    ("dexp", (3,), stats.expon(scale=1 / 3)),
    ("df", (3, 7), stats.f(3, 7)),
    ("dgamma", (0.6, 3), stats.gamma(0.6, scale=1 / 3)),
    ("dgamma", (400, 2), stats.gamma(400, scale=0.5)),
    ("dgen.gamma", (2, 0.7, 1.5), stats.gengamma(2, 1.5, scale=1 / 0.7)),
    ("dlnorm", (0.5, 4), stats.lognorm(0.5, scale=math.exp(0.5))),
    ("dlogis", (1, 2), stats.logistic(1, 0.5)),
    ("dnchisqr", (3, 5), stats.ncx2(3, 5)),
    ("dnorm", (1, 4), stats.norm(1, 0.5)),
    ("dnt", (1, 4, 6), stats.nct(6, 2, scale=0.5)),
    ("dpar", (3, 2), stats.pareto(3, scale=2)),
    ("dscaled.gamma", (2, 3), stats.f(3, 1, scale=0.25)),
    ("dt", (1, 4, 0.8), stats.t(0.8, 1, 0.5)),
    ("dt", (1, 4, 30), stats.t(30, 1, 0.5)),
    ("dunif", (-1, 3), stats.uniform(-1, 4)),
    ("dweib", (2, 4), stats.weibull_min(2, scale=0.5)),
    ("dbern", (0.3,), stats.bernoulli(0.3)),
    ("dbetabin", (2, 3, 20), stats.betabinom(20, 2, 3)),
    ("dbetabin", (0.3, 0.5, 12), stats.betabinom(12, 0.3, 0.5)),
    ("dbin", (0.3, 25), stats.binom(25, 0.3)),
    ("dhyper", (12, 9, 14, 2.5), stats.nchypergeom_fisher(21, 12, 14, 2.5)),
    ("dnegbin", (0.4, 2.5), stats.nbinom(2.5, 0.4)),
    ("dpois", (3.5,), stats.poisson(3.5)),
    ("dpois", (1e4,), stats.poisson(1e4)),
]
every_law = pytest.mark.parametrize(("name", "parameters", "exact"), LAWS, ids=[row[0] for row in LAWS])
LEVELS = np.array([1e-4, 0.03, 0.31, 0.52, 0.83, 0.9999])
DRAWS = 2000


def law_of(name, parameters):
    return DISTRIBUTIONS[name], DISTRIBUTIONS[name].law(*map(data, parameters))


def bound(value):
    return None if value is None else data(value)


def sample(draw, count=DRAWS):
    generator = np.random.default_rng(1)

    def realise(node):
        if not ops.is_random(node):
            return node
        method = getattr(generator, node.op.name.removeprefix("random_").replace("standard_uniform", "random"))
        arguments = [argument.array for argument in node.args]
        if node.op is ops.RANDOM["binomial"]:
            arguments = [arguments[1].astype(int), arguments[0]]
        return data(method(*arguments, size=count))

    return rewrite([draw], realise)[0].column(count)


def assert_follows(draws, cdf):
    """The Dvoretzky-Kiefer-Wolfowitz bound, which holds for counts too, at a false alarm rate of 1e-6."""
    points = np.unique(np.quantile(draws, np.linspace(0, 1, 41), method="lower"))
    gap = np.abs((draws[:, None] <= points).mean(axis=0) - cdf(points)).max()
    assert gap < math.sqrt(math.log(2e6) / (2 * len(draws)))


@every_law
def test_density_and_tails(name, parameters, exact):
    dist, law = law_of(name, parameters)
    x = exact.ppf(LEVELS)
    log_density = exact.logpmf(x) if dist.discrete else exact.logpdf(x)
    assert_allclose(dist.log_density(data(x), law).column(len(x)), log_density, 1e-9, 1e-10)
    assert_allclose(tails.cdf(dist, law, data(x)).array, exact.cdf(x), 1e-9)
    assert_allclose(np.exp(law.log_sf(data(x)).array), exact.sf(x), 1e-8, 1e-14)
    assert_allclose(tails.quantile(dist, law, data(LEVELS)).array, x, 1e-8)
    assert_allclose(law.inverse_log_sf(data(np.log1p(-LEVELS))).array, x, 1e-8)
    assert_allclose(tails.quantile(dist, law, tails.cdf(dist, law, data(x))).array, x, 1e-8)
    assert math.isfinite(dist.log_density(as_expr(law.typical), law).value)


@every_law
def test_ends_of_the_support(name, parameters, exact):
    dist, law = law_of(name, parameters)
    first, last = exact.support()
    assert_array_equal(tails.quantile(dist, law, data([0, 1, -0.1, 1.1])).array, [first, last, np.nan, np.nan])
    assert_array_equal(tails.cdf(dist, law, data([-INF, first - 1, last, last + 1, INF])).array, [0, 0, 1, 1, 1])
    assert not (dist.log_density(data([first - 1, last + 1]), law).array > -INF).any()
    assert tails.log_mass(dist, law, data(first - 1), data(last + 1)).value == 0


@every_law
def test_nan_parameters_are_invalid_and_wild_ones_return(name, parameters, exact):
    for position in range(len(parameters)):
        for wild in (math.nan, -1, INF):
            dist, law = law_of(name, [*parameters[:position], wild, *parameters[position + 1 :]])
            assert tails.quantile(dist, law, data(0.3)).known
            assert not (math.isnan(wild) and dist.log_density(data(1), law).value > -INF)


@every_law
def test_draws(name, parameters, exact):
    assert_follows(sample(law_of(name, parameters)[1].draw()), exact.cdf)


@every_law
@pytest.mark.parametrize("levels", [(0.6, None), (None, 0.4), (0.1, 0.7), (0.75, 0.99)])
def test_truncation(name, parameters, exact, levels):
    dist, law = law_of(name, parameters)
    lower, upper = (None if level is None else exact.ppf(level) for level in levels)
    below = 0 if lower is None else exact.cdf(lower - dist.discrete)
    mass = (1 if upper is None else exact.cdf(upper)) - below
    for slack in (0, 0.5) if dist.discrete else (0,):
        bounds = bound(None if lower is None else lower - slack), bound(None if upper is None else upper + slack)
        assert_allclose(math.exp(tails.log_mass(dist, law, *bounds).value), mass, 1e-8)
    draws = sample(tails.draw_between(dist, law, *bounds), 400 if name in ("dnt", "dnchisqr") else DRAWS)
    assert (lower is None or draws.min() >= lower) and (upper is None or draws.max() <= upper)
    assert_follows(draws, lambda x: (exact.cdf(x) - below) / mass)


@every_law
def test_gradient_of_the_truncated_density(name, parameters, exact):
    dist = DISTRIBUTIONS[name]
    point = np.array([*exact.ppf([0.6, 0.2, 0.9]), *parameters], float)
    moves = [not dist.discrete] * 3 + [parameter not in dist.counts for parameter in dist.parameters]
    inputs = [load(10 + i, Facts(continuous=True)) if moves[i] else data(value) for i, value in enumerate(point)]
    x, lower, upper, *symbols = inputs
    law = dist.law(*symbols)

    def at(expr, values):
        return substitute(
            [expr], {symbol: data(v) for symbol, v in zip(inputs, values, strict=True) if not symbol.known}
        )[0].value

    for bounds in ((None, None), (lower, None), (None, upper), (lower, upper)):
        target = dist.log_density(x, law) - tails.log_mass(dist, law, *bounds)
        slopes = gradient([(target, as_expr(1))], lambda node: True)
        for i in np.flatnonzero(moves):
            step = 1e-5 * abs(point[i]) * (np.arange(len(point)) == i)
            expected = (at(target, point + step) - at(target, point - step)) / (2 * step[i])
            assert_allclose(at(slopes.get(inputs[i], as_expr(0)), point), expected, 1e-4, 1e-6, equal_nan=False)


def upper_gamma(shape, x):
    return mpmath.gammainc(shape, x, regularized=True)


def lower_beta(a, b, x):
    return mpmath.betainc(a, b, 0, x, regularized=True)


FAR_TAILS = [  # law, parameters, lower, upper, probability
    ("dnorm", (0, 1), 40, None, lambda: mpmath.ncdf(-40)),
    ("dnorm", (0, 1), -51, -50, lambda: mpmath.ncdf(-50) - mpmath.ncdf(-51)),
    ("dnorm", (0, 1), 50, 50.01, lambda: mpmath.ncdf(-50) - mpmath.ncdf(-50.01)),
    ("dexp", (1,), 1000, 1001, lambda: mpmath.exp(-1000) - mpmath.exp(-1001)),
    ("dexp", (1,), None, 1e-30, lambda: -mpmath.expm1(-1e-30)),
    ("ddexp", (0, 1), 900, None, lambda: mpmath.exp(-900) / 2),
    ("dlogis", (0, 1), None, -900, lambda: 1 / (1 + mpmath.exp(900))),
    ("dgamma", (2.5, 1), 2000, None, lambda: upper_gamma(2.5, 2000)),
    ("dgamma", (5000, 1), None, 2500, lambda: mpmath.gammainc(5000, 0, 2500, regularized=True)),
    ("dgamma", (0.001, 0.001), 1, None, lambda: upper_gamma(0.001, 0.001)),
    ("dbeta", (900, 40), None, 0.2, lambda: lower_beta(900, 40, 0.2)),
    ("dbeta", (3.5, 2000), 0.45, None, lambda: lower_beta(2000, 3.5, 0.55)),
    ("dt", (0, 1, 3), 1e120, None, lambda: lower_beta(1.5, 0.5, 3e-240) / 2),
    ("dt", (0, 1, 2000), None, -60, lambda: lower_beta(1000, 0.5, 2000 / 5600) / 2),
    ("dnt", (0, 1, 2000), None, -60, lambda: lower_beta(1000, 0.5, 2000 / 5600) / 2),
    ("dnchisqr", (1, 9), 2500, None, lambda: mpmath.ncdf(-47) + mpmath.ncdf(-53)),
    ("dpois", (1,), 400, None, lambda: mpmath.gammainc(400, 0, 1, regularized=True)),
    ("dpois", (2000,), None, 10, lambda: upper_gamma(11, 2000)),
    ("dbin", (0.01, 1000), 600, None, lambda: lower_beta(600, 401, 0.01)),
    ("dnegbin", (0.5, 3), 2000, None, lambda: lower_beta(2000, 3, 0.5)),
]


@pytest.mark.parametrize(("name", "parameters", "lower", "upper", "probability"), FAR_TAILS)
def test_far_tails(name, parameters, lower, upper, probability):
    dist, law = law_of(name, parameters)
    log_mass = tails.log_mass(dist, law, bound(lower), bound(upper))
    assert_allclose(log_mass.value, float(mpmath.log(probability())), 1e-11)
    draws = sample(tails.draw_between(dist, law, bound(lower), bound(upper)), 400)
    assert_follows(draws, lambda x: ops.exp(tails.log_mass(dist, law, bound(lower), data(x)) - log_mass).array)


BOUNDARIES = [  # law, parameters, x, density
    *[("dbeta", (a, 3), 0, density) for a, density in ((0.5, INF), (1, 3), (2, 0))],
    *[("dbeta", (3, b), 1, density) for b, density in ((0.5, INF), (1, 3), (2, 0))],
    *[(name, (r, 3), 0, density) for name in ("dgamma", "dweib") for r, density in ((0.5, INF), (1, 3), (2, 0))],
    *[("df", (n, 3), 0, density) for n, density in ((1, INF), (2, 1), (3, 0))],
    *[("dnchisqr", (k, 0), 0, density) for k, density in ((1, INF), (2, 0.5), (3, 0))],
    ("dlnorm", (0, 1), 0, 0),
    ("dgen.gamma", (0.5, 1, 1), 0, 0),
    ("dpar", (3, 2), 2, 1.5),
    ("dflat", (), -7, 1),
    *[("dpick", (0.3, 1.5, 4), x, mass) for x, mass in ((1.5, 0.3), (4, 0.7), (2, 0))],
    ("dpick", (0.3, 4, 4), 4, 1),
]


def at_run_time(formula, values):
    symbols = [load(10 + i) for i in range(len(values))]
    return substitute([formula(*symbols)], dict(zip(symbols, map(data, values), strict=True)))[0]


def density_at_run_time(name, parameters, x):
    dist = DISTRIBUTIONS[name]
    return np.exp(at_run_time(lambda x, *rest: dist.log_density(x, dist.law(*rest)), [x, *parameters]).array)


@pytest.mark.parametrize(("name", "parameters", "x", "density"), BOUNDARIES)
def test_density_on_a_boundary(name, parameters, x, density):
    assert_allclose(density_at_run_time(name, parameters, x), density, 1e-12)


@pytest.mark.parametrize(
    ("name", "parameters", "point"),
    [
        ("dbern", (0,), 0),
        ("dbern", (1,), 1),
        ("dbin", (0, 5), 0),
        ("dbin", (1, 5), 5),
        ("dbin", (0.5, 0), 0),
        ("dpois", (0,), 0),
        ("dnegbin", (1, 3), 0),
        ("dnegbin", (0.5, 0), 0),
        ("dbetabin", (2, 3, 0), 0),
        ("dhyper", (3, 3, 6, 2), 3),
    ],
)
def test_point_masses(name, parameters, point):
    dist, law = law_of(name, parameters)
    x = np.arange(as_expr(law.lower).value, min(as_expr(law.upper).value, 5) + 1)
    assert_allclose(density_at_run_time(name, parameters, x), x == point)
    assert_array_equal(tails.cdf(dist, law, data(x)).column(len(x)), x >= point)
    assert tails.quantile(dist, law, data(0.4)).value == point
    assert (sample(law.draw(), 50) == point).all()
    assert np.isnan(sample(tails.draw_between(dist, law, data(point + 1), None), 5)).all()


def test_intervals_of_one_point_or_none():
    assert (sample(tails.draw_between(*law_of("dnorm", (0, 1)), data(1.3), data(1.3))) == 1.3).all()
    for name, parameters, lower, upper in (("dnorm", (0, 1), 2, 1), ("dpois", (2,), 1.2, 1.8), ("dexp", (1,), -3, -2)):
        interval = *law_of(name, parameters), data(lower), data(upper)
        assert tails.log_mass(*interval).value == -INF
        assert np.isnan(sample(tails.draw_between(*interval), 5)).all()


@pytest.mark.parametrize("name", ["dgamma", "dbeta"])
def test_draws_at_tiny_shapes_have_a_finite_density(name):
    dist, law = law_of(name, (0.001, 0.001))
    assert np.isfinite(dist.log_density(data(sample(law.draw())), law).array).all()


def test_pick_draws():
    assert_follows(sample(law_of("dpick", (0.3, 1.5, 4))[1].draw()), lambda x: np.where(x < 4, 0.3, 1))
