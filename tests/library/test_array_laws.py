"""One table holds each array distribution's density, draws and gradient against SciPy or a direct formula."""

import itertools
import re

import numpy as np
import pytest
from scipy import linalg, special, stats

from pyjags_lite import jags_model
from pyjags_lite.formats import as_values
from pyjags_lite.graph.compile import compile_model
from pyjags_lite.library.law import DISTRIBUTIONS
from pyjags_lite.native.memory import State
from pyjags_lite.samplers.gradient.objective import build_objective
from pyjags_lite.syntax import parse

A = np.array([[2, 0.5, 0.2], [0.5, 1, -0.3], [0.2, -0.3, 3]])
B = np.array([[1, 0.2, 0.1], [0.2, 2, 0.4], [0.1, 0.4, 1.5]])
MU, W, X, CUTS = np.array([1, -2, 0.5]), np.array([0.5, 2, 3.5]), np.array([0.3, -1, 0.7]), np.array([-1, 0.5, 2])
RATES = np.array([[-1, 0.7, 0.3], [0.2, -0.5, 0.3], [0.1, 0.4, -0.5]])
WIDE = np.eye(6) + 0.4
DATA = {"A": A, "mu": MU, "w": W, "cuts": CUTS, "rates": RATES, "wide": WIDE}
PATH = np.diff(np.eye(3), axis=0)


def scaled_wishart(x, s):
    """Integrates the Wishart's diagonal rates out on a grid, one at a time, since they factorise."""
    k, a = 3 * s, np.exp(np.linspace(-30, 10, 8001))[:, None]
    nu = k + 2
    terms = stats.gamma.logpdf(a, 0.5, scale=(s * W) ** 2) + np.log(a) + nu / 2 * np.log(2 * k * a) - k * a * np.diag(x)
    return (
        stats.wishart.logpdf(x, nu, np.eye(3)) + np.trace(x) / 2 + (special.logsumexp(terms, 0) + np.log(0.005)).sum()
    )


def subset(x, s):
    w = W**s
    return np.log(np.prod(w**x) / sum(a * b for a, b in itertools.combinations(w, 2)))


def ordered(cdf):
    return lambda x, s: np.log(np.diff([0, *cdf(s * CUTS - s / 3), 1])[int(x) - 1])


def differences(x, s):
    return stats.norm.logpdf(np.diff(x), 0, (2 * s) ** -0.5).sum()


def mstate(x, s):
    return np.log(linalg.expm(1.5 * s * RATES)[1, int(x) - 1])


# The law, with s in every parameter that can vary; a value; its log density at s; its mean and variance at s = 1.
LAWS = {
    "dmnorm(s * mu, s * A)": (
        X, lambda x, s: stats.multivariate_normal.logpdf(x, s * MU, linalg.inv(s * A)), MU, np.diag(linalg.inv(A))),
    "dmnorm(s * mu, inverse(s * A))": (
        X, lambda x, s: stats.multivariate_normal.logpdf(x, s * MU, s * A), MU, np.diag(A)),
    "dmnorm.vcov(rep(s, 6), s * wide)": (
        np.arange(6.0), lambda x, s: stats.multivariate_normal.logpdf(x, [s] * 6, s * WIDE), 1, 1.4),
    "dmt(s * mu, s * A, 9 * s)": (
        X, lambda x, s: stats.multivariate_t.logpdf(x, s * MU, linalg.inv(s * A), 9 * s),
        MU, np.diag(linalg.inv(A)) * 9 / 7),
    "ddirch(s * w)": (
        [0.2, 0.3, 0.5], lambda x, s: stats.dirichlet.logpdf(x, s * W), W / 6, stats.dirichlet.var(W)),
    "dwish(s * A, 5 * s)": (
        B, lambda x, s: stats.wishart.logpdf(x, 5 * s, linalg.inv(s * A)),
        5 * linalg.inv(A), stats.wishart.var(5, linalg.inv(A))),
    "dscaled.wishart(s * w, 3 * s)": (B, scaled_wishart, None, None),
    "dmulti(w^s, 7)": (
        [1, 2, 4], lambda x, s: stats.multinomial.logpmf(x, 7, W**s / sum(W**s)), 7 * W / 6, 7 * W / 6 * (1 - W / 6)),
    "dsample(w^s, 2)": ([1, 0, 1], subset, P := np.array([2.75, 8, 8.75]) / 9.75, P * (1 - P)),
    "drw1(2 * s, 1:3)": (X, differences, 0, np.diag(linalg.pinv(2 * PATH.T @ PATH))),
    "car.normal(c(2, 1, 3, 2), rep(1, 4), c(1, 2, 1), 2 * s)": (
        X, differences, 0, np.diag(linalg.pinv(2 * PATH.T @ PATH))),
    "dnormmix(s * mu, s * w, w^s)": (
        0.4, lambda x, s: np.log(np.average(stats.norm.pdf(x, s * MU, (s * W) ** -0.5), weights=W**s)),
        MU @ W / 6, (MU**2 + 1 / W) @ W / 6 - (MU @ W / 6) ** 2),
    "dcat(w^s)": (2, lambda x, s: np.log((W**s / sum(W**s))[int(x) - 1]), 3, None),
    "dordered.logit(s / 3, s * cuts)": (3, ordered(special.expit), 4, None),
    "dordered.probit(s / 3, s * cuts)": (2, ordered(special.ndtr), 4, None),
    "dmstate(2, 1.5 * s, rates)": (3, mstate, 3, None),
}  # fmt: skip
each_law = pytest.mark.parametrize("law", LAWS)


def test_every_array_distribution_has_a_row():
    assert {entry.name for entry in DISTRIBUTIONS.values() if entry.arrays} == {law.split("(")[0] for law in LAWS}


def data_for(code, **more):
    return {name: value for name, value in (DATA | more).items() if re.search(rf"\b{name}\b", code)}


@pytest.mark.parametrize("law", [law for law in LAWS if law.startswith("d")])
def test_density_of_fixed_parameters(law):
    x, log_density, *_ = LAWS[law]
    code = f"model {{ a <- logdensity.{law[1:].replace('(', '(x, ', 1)} }}"
    found = jags_model(code, data_for(code, x=x, s=1.2), n_chains=1, n_adapt=0).sample("a", 1)["a"]
    assert found.item() == pytest.approx(log_density(np.asarray(x), 1.2), rel=1e-9)


@each_law
def test_draws(law):
    _, log_density, mean, variance = LAWS[law]
    code = f"model {{ x ~ {law} }}"
    x = jags_model(code, data_for(code, s=1), n_chains=1, seed=1).sample("x", 20_000)["x"][0]
    if mean is None:  # each standard deviation is half-t
        for sd, scale in zip(np.sqrt(np.linalg.inv(x).diagonal(axis1=1, axis2=2)).T, W, strict=True):
            assert stats.kstest(sd / scale, lambda t: 2 * stats.t.cdf(t, 3) - 1).pvalue > 1e-5
        return
    if variance is None:  # the number of categories stands in for the mean
        k = np.arange(1, mean + 1)
        p = np.exp([log_density(one, 1) for one in k])
        mean, variance = p @ k, p @ k**2 - (p @ k) ** 2
    for values, expected in ((x, mean), ((x - mean) ** 2, variance)):
        batches = values.reshape(100, -1, *values.shape[1:]).mean(axis=1)
        assert (abs(batches.mean(axis=0) - expected) < 5 * batches.std(axis=0, ddof=1) / 10).all()


@each_law
def test_gradient_of_the_likelihood(law):
    x, log_density, *_ = LAWS[law]
    code = f"model {{ s ~ dflat()  x ~ {law} }}"
    joint = joint_of(code, x=x)
    value, slope = value_and_gradient(joint, np.array([1.2]))
    expected = [log_density(np.asarray(x), 1.2 + step) for step in (-1e-5, 0, 1e-5, 0.1)]
    assert value_and_gradient(joint, np.array([1.3]))[0] - value == pytest.approx(expected[3] - expected[1], rel=1e-7)
    assert slope[0] == pytest.approx((expected[2] - expected[0]) / 2e-5, rel=1e-5)


@pytest.mark.parametrize("law", [law for law in LAWS if not DISTRIBUTIONS[law.split("(")[0]].discrete])
def test_gradient_through_the_transform(law):
    joint = joint_of(f"model {{ x ~ {law}  y ~ dnorm(sum(sin(x)), 1) }}", s=1, y=0.5)
    point = np.random.default_rng(1).normal(0, 0.5, len(joint.coordinates))
    steps = 1e-5 * np.eye(len(point))
    numerical = [
        (value_and_gradient(joint, point + h)[0] - value_and_gradient(joint, point - h)[0]) / 2e-5 for h in steps
    ]
    np.testing.assert_allclose(value_and_gradient(joint, point)[1], numerical, rtol=1e-5, atol=1e-7)


def joint_of(code, **more):
    return compile_model(parse(code), as_values(data_for(code, **more)), np.random.SeedSequence(1)).joint


def value_and_gradient(joint, point):
    slots, factors = joint.graph.space.slots, [(factor.expr, factor.rows) for factor in joint.factors]
    objective = build_objective(slots, joint.coordinates, factors, joint.stored, np.zeros(1, bool))
    state = State(slots)
    state.values[joint.coordinates] = point
    objective.prelude.run(state)
    objective.gradient.run(state)
    return state.values[objective.log_density], state.adjoints[joint.coordinates]
