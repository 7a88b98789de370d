"""Every awkward kind of latent node, with observed children, against an exact or independently weighted answer."""

import itertools

import numpy as np
import pytest
from outcomes import assert_moments, columns, effective_size
from scipy import linalg, special, stats

pytestmark = pytest.mark.parametrize("samplers", ["auto", "gibbs"])


def assert_law(draws, values, weights, simulated=False):
    values, weights = np.asarray(values, float), np.asarray(weights) / np.sum(weights)
    mean = weights @ values
    mcse = np.sqrt(weights**2 @ (values - mean) ** 2) if simulated else 0
    assert_moments(draws, mean, np.sqrt(weights @ (values - mean) ** 2), mcse)


CUTS, RATES = np.array([-1, 0.5, 1.5]), np.array([[-1, 0.7, 0.3], [0.2, -0.5, 0.3], [0.1, 0.4, -0.5]])
SCALARS = {
    "dpick(0.3, 0.5, 2.25)": ([0.5, 2.25], [0.3, 0.7]),
    "dpick(0.3, 1, 3)": ([1, 3], [0.3, 0.7]),
    "dcat(c(1, 0, 2, 5))": ([1, 2, 3, 4], [1, 0, 2, 5]),
    "dcat(c(1, 3, 2, 5)) T(2, 3)": ([2, 3], [3, 2]),
    "dordered.logit(0.3, cuts)": ([1, 2, 3, 4], np.diff([0, *special.expit(CUTS - 0.3), 1])),
    "dordered.probit(0.3, cuts)": ([1, 2, 3, 4], np.diff([0, *special.ndtr(CUTS - 0.3), 1])),
    "dmstate(2, 1.5, rates)": ([1, 2, 3], linalg.expm(1.5 * RATES)[1]),
}


@pytest.mark.parametrize("law", SCALARS)
def test_scalar_of_few_values(law, samplers):
    values, prior = SCALARS[law]
    data = {"y": 1.2, "cuts": CUTS, "rates": RATES}
    draws = columns(f"model {{ x ~ {law}  y ~ dnorm(x, 1) }}", data, "x", samplers=samplers)["x"]
    assert_law(draws, values, prior * stats.norm.pdf(1.2, values))


def test_pick_between_unknown_values_with_unknown_probability(samplers):
    code = "model { p ~ dbeta(2, 3)  u ~ dnorm(0, 1)  x ~ dpick(p, u, 0.5)  y ~ dnorm(x, 1) }"
    found = columns(code, {"y": 2}, ["p", "u"], samplers=samplers)
    first, second = stats.norm.pdf(2, 0, np.sqrt(2)), stats.norm.pdf(2, 0.5)
    p, u = np.linspace(0, 1, 2001), np.linspace(-8, 8, 2001)
    assert_law(found["p"], p, stats.beta.pdf(p, 2, 3) * (p * first + (1 - p) * second))
    assert_law(found["u"], u, stats.norm.pdf(u) * (0.4 * stats.norm.pdf(2, u) + 0.6 * second))


@pytest.mark.parametrize(("bound", "mean", "variance"), [("1", 0, 1), ("m", 1, 0.5)])
def test_truncation_to_a_point(bound, mean, variance, samplers):
    code = f"model {{ m ~ dnorm(0, 1)  x ~ dnorm(m, 1) T({bound}, {bound})  y ~ dnorm(x, 1) }}"
    found = columns(code, {"y": 2}, ["m", "x"], samplers=samplers)
    assert (found["x"] == (1 if bound == "1" else found["m"])).all()
    assert_moments(found["m"], mean, np.sqrt(variance))


@pytest.mark.parametrize("weights", [[2, 3, 5], [2, 3, 0], [2, 3, 1e-6]])
def test_multinomial(weights, samplers):
    code = "model { x ~ dmulti(w, 8)  y ~ dpois(x[1] + 0.5) }"
    draws = columns(code, {"w": weights, "y": 5}, "x", samplers=samplers)["x[1]"]
    k = np.arange(9)
    assert_law(draws, k, stats.binom.pmf(k, 8, weights[0] / sum(weights)) * stats.poisson.pmf(5, k + 0.5))


def test_multinomial_with_a_structural_zero_among_unknown_weights(samplers):
    code = "model { p ~ dunif(0, 1)  x ~ dmulti(c(p, 1 - p, 0), 6)  y ~ dpois(x[1] + 0.5) }"
    k = np.arange(7)
    assert_law(columns(code, {"y": 2}, "x", samplers=samplers)["x[1]"], k, stats.poisson.pmf(2, k + 0.5))


def test_subset(samplers):
    code = "model { x ~ dsample(w, 2)  y ~ dnorm(inprod(x, w), 0.2) }"
    w = np.array([1, 2, 4, 0.5])
    found = columns(code, {"w": w, "y": 3}, "x", samplers=samplers)
    subsets = np.array([x for x in itertools.product([0, 1], repeat=4) if sum(x) == 2])
    weights = (w**subsets).prod(axis=1) * stats.norm.pdf(3, subsets @ w, np.sqrt(5))
    for element in range(4):
        assert_law(found[f"x[{element + 1}]"], subsets[:, element], weights)


def test_sum_of_a_continuous_term_and_a_count(samplers):
    code = "model { a ~ dnorm(0, 1)  k ~ dpois(2)  y ~ dsum(a, k) }"
    k = np.arange(30)
    draws = columns(code, {"y": 3.4}, "k", samplers=samplers)["k"]
    assert_law(draws, k, stats.poisson.pmf(k, 2) * stats.norm.pdf(3.4 - k))


def test_subscript_into_the_array_being_defined(samplers):
    code = """model {
      a[1] <- 0
      for (i in 2:4) { k[i] ~ dcat(rep(1, i - 1))  a[i] <- a[k[i]] + 1 }
      y ~ dpois(a[4])
    }"""
    depths = [[0, 1, third][k] + 1 for third in (1, 2) for k in range(3)]
    assert_law(columns(code, {"y": 3}, "a", samplers=samplers)["a[4]"], depths, stats.poisson.pmf(3, depths))


@pytest.mark.parametrize("law", ["dwish(R, 4)", "dscaled.wishart(s, 3)"])
def test_precision_matrix_with_children_that_are_not_conjugate(law, samplers):
    generator, rate, scale = np.random.default_rng(1), np.array([[2, 0.5], [0.5, 1]]), np.array([1, 2])
    if law.startswith("dwish"):
        prior = stats.wishart(4, linalg.inv(rate)).rvs(100_000, generator)
    else:
        roots = 1 / np.sqrt(6 * generator.gamma(0.5, scale**2, (100_000, 2)))
        prior = stats.wishart(4, np.eye(2)).rvs(100_000, generator) * roots[:, :, None] * roots[:, None]
    code = f"""model {{
      W ~ {law}
      y ~ dmnorm(c(0, 0), 2 * W)
      z ~ dnorm(W[1, 2], 1)
      a <- log(W[1, 1])
      b <- W[2, 1]
    }}"""
    y = np.array([1, -0.5])
    found = columns(code, {"R": rate, "s": scale, "y": y, "z": 0.5}, ["a", "b"], samplers=samplers)
    weights = np.sqrt(np.linalg.det(prior)) * np.exp(-prior @ y @ y) * stats.norm.pdf(0.5, prior[:, 0, 1])
    assert_law(found["a"], np.log(prior[:, 0, 0]), weights, simulated=True)
    assert_law(found["b"], prior[:, 1, 0], weights, simulated=True)


@pytest.mark.parametrize("law", ["drw1(tau, 1:4)", "car.normal(adj, rep(1, 6), num, tau)"])
def test_intrinsic_field_with_unknown_precision(law, samplers):
    y = np.array([1.5, 0.2, -0.4, -2])
    code = f"model {{ tau ~ dgamma(3, 2)  x[1:4] ~ {law}  for (i in 1:4) {{ y[i] ~ dnorm(x[i], 2) }} }}"
    data = {"y": y, "adj": [2, 1, 3, 2, 4, 3], "num": [1, 2, 2, 1]}
    found = columns(code, data, ["tau", "x"], samplers=samplers)
    differences, tau = np.diff(np.eye(4), axis=0), np.linspace(0.01, 15, 1500)
    prior = linalg.pinv(differences.T @ differences) / tau[:, None, None]
    marginal = np.linalg.inv(prior + np.eye(4) / 2)
    weights = stats.gamma.pdf(tau, 3, scale=0.5) * np.sqrt(np.linalg.det(marginal)) * np.exp(-marginal @ y @ y / 2)
    assert_law(found["tau"], tau, weights)
    first, expected = found["x[1]"], np.average((prior @ marginal @ y)[:, 0], weights=weights)
    assert abs(first.mean() - expected) < 5 * first.std() / np.sqrt(effective_size(first))
    np.testing.assert_allclose(sum(found[f"x[{i}]"] for i in range(1, 5)), 0, atol=1e-9)


def test_sum_of_some_counts_of_a_multinomial(samplers):
    code = "model { x ~ dmulti(c(1, 2, 3), 8)  y ~ dsum(x[1], x[3]) }"
    assert_moments(columns(code, {"y": 5}, "x", samplers=samplers)["x[1]"], 5 / 4, np.sqrt(5 * 3 / 16))


def test_sum_of_a_node_and_its_child(samplers):
    code = "model { a ~ dunif(0, 9)  b ~ dunif(0, a)  y ~ dsum(b, a) }"
    a = np.linspace(2, 4, 2001)
    assert_law(columns(code, {"y": 4}, "a", samplers=samplers)["a"], a, 1 / a)


def test_random_subscript_with_several_elements(samplers):
    code = """model {
      for (j in 1:2) { z[j] ~ dcat(c(1, 2, 3)) }
      for (i in 1:2) { rows[i, 1:2, 1:2] <- i * M[z, ]  y[i] ~ dnorm(sum(M[z[], i]), 0.5) }
    }"""
    table = np.array([[1, 0], [2, 4], [3, 1]])
    found = columns(code, {"M": table, "y": [4, 3]}, ["z", "rows"], samplers=samplers)
    pairs = np.array(list(itertools.product(range(3), repeat=2)))
    weights = (pairs + 1).prod(axis=1) * stats.norm.pdf([4, 3], table[pairs].sum(axis=1), np.sqrt(2)).prod(axis=1)
    assert_law(found["z[1]"], pairs[:, 0] + 1, weights)
    for i, j, k in itertools.product([1, 2], repeat=3):
        assert (found[f"rows[{i},{j},{k}]"] == i * table[found[f"z[{j}]"].astype(int) - 1, k - 1]).all()
