"""Marginal likelihoods of posteriors whose modes are images of one another. All data are synthetic."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

from pyjags_lite import JagsError, jags_model

SIZES = (7, 4, 5)


def clusters(count, spreads=(1, 1, 1)):
    rng = np.random.default_rng(1)
    return [30 * k + spreads[k % 3] * rng.normal(size=SIZES[k % 3]) for k in range(count)]


def log_normal_evidence(y, mean=0, sd=50, noise=1):
    """Of observations that share a mean with a normal prior."""
    return stats.multivariate_normal(np.full(len(y), mean), noise**2 * np.eye(len(y)) + sd**2).logpdf(y)


def log_dirichlet(counts, alpha):
    return (
        special.gammaln(np.add(counts, alpha)).sum()
        - special.gammaln(np.sum(counts) + np.sum(alpha))
        - (special.gammaln(alpha).sum() - special.gammaln(np.sum(alpha)))
    )


def over_labellings(groups, log_evidence):
    """The clusters are so far apart that each has one component."""
    return special.logsumexp([log_evidence(order) for order in itertools.permutations(groups)])


def check(code, data, exact, inits=None):
    found = jags_model(f"model {{ {code} }}", data, inits, seed=1).sample().log_marginal_likelihood()
    assert found.error < 0.05
    assert found.value == pytest.approx(exact, abs=5 * found.error + 1e-3)


ALLOCATED = "for (i in 1:n) { z[i] ~ dcat(w)  y[i] ~ dnorm(mu[z[i]], 1) }"
MEANS = "for (k in 1:K) { mu[k] ~ dnorm(0, 0.0004) }"


@pytest.mark.parametrize(
    ("count", "code"),
    [
        (2, f"w ~ ddirch(ones)  {MEANS} {ALLOCATED}"),
        (3, f"w ~ ddirch(ones)  {MEANS} {ALLOCATED}"),
        (5, f"w ~ ddirch(ones)  {MEANS} {ALLOCATED}"),
        (3, f"w ~ ddirch(ones)  for (k in 1:K) {{ m[k] ~ dnorm(0, 0.0004) }}  mu <- sort(m)  {ALLOCATED}"),
        (3, f"for (k in 1:K) {{ w[k] ~ dgamma(1, 1) }}  {MEANS} {ALLOCATED}"),
        (3, f"w ~ ddirch(ones)  {MEANS} for (i in 1:n) {{ y[i] ~ dnormmix(mu, ones, w) }}"),
        (2, f"p ~ dbeta(1, 1)  {MEANS} for (i in 1:n) {{ z[i] ~ dbern(p)  y[i] ~ dnorm(mu[z[i] + 1], 1) }}"),
        (
            2,
            """p ~ dunif(0, 1)  a ~ dnorm(0, 0.0004)  b ~ dnorm(0, 0.0004)
            for (i in 1:n) { z[i] ~ dbern(p)  y[i] ~ dnorm(ifelse(z[i], a, b), 1) }""",
        ),
    ],
)
def test_exchangeable_components(count, code):
    groups, ones = clusters(count), np.ones(count)
    one = sum(map(log_normal_evidence, groups)) + log_dirichlet([len(group) for group in groups], ones)
    data = {"y": np.concatenate(groups), "n": sum(map(len, groups)), "K": count, "ones": ones}
    inits = {"mu": 30.0 * np.arange(count)} if "dnormmix" in code else None
    check(code, data, one + special.gammaln(count + 1), inits)


def test_components_in_a_given_order_have_one_mode():
    groups = clusters(2)
    code = f"""w <- c(1, 1)  mu[1] ~ dnorm(0, 0.0004) T(, 15)  mu[2] ~ dnorm(0, 0.0004) T(15, )  {ALLOCATED}"""
    exact = sum(map(log_normal_evidence, groups)) + 11 * np.log(0.5) - np.log(stats.norm.cdf(0.3) * stats.norm.sf(0.3))
    check(code, {"y": np.concatenate(groups), "n": 11}, exact)


@pytest.mark.parametrize(
    ("centres", "alpha"), [([0, 10, 40], [1, 1, 1]), ([0, 0, 0], [1, 2, 6]), ([0, 0, 20], [1, 1, 1])]
)
def test_components_whose_priors_differ(centres, alpha):
    def log_evidence(groups):
        means = sum(map(log_normal_evidence, groups, centres, strict=False))
        return means + log_dirichlet([len(group) for group in groups], alpha)

    code = f"w ~ ddirch(alpha)  for (k in 1:3) {{ mu[k] ~ dnorm(centre[k], 0.0004) }}  {ALLOCATED}"
    data = {"y": np.concatenate(clusters(3)), "n": 16, "centre": centres, "alpha": alpha}
    check(code, data, over_labellings(clusters(3), log_evidence))


def test_fixed_weights_that_differ():
    def log_evidence(groups):
        return sum(map(log_normal_evidence, groups)) + np.log([0.4, 0.6]) @ [len(group) for group in groups]

    data = {"y": np.concatenate(clusters(2)), "n": 11, "K": 2, "w": [0.4, 0.6]}
    check(f"{MEANS} {ALLOCATED}", data, over_labellings(clusters(2), log_evidence))


def test_overlapping_components_are_not_counted_twice():
    y = np.array([-1.9, -1.1, -0.8, 0.1, 0.9, 1.2, 2.0, 9.0])
    terms = [
        sum(log_normal_evidence(y[z == k], sd=5) for k in range(3) if (z == k).any()) - len(y) * np.log(3)
        for z in np.array(list(itertools.product(range(3), repeat=len(y))))
        if z[0] == 0
    ]
    code = f"for (k in 1:3) {{ mu[k] ~ dnorm(0, 0.04) }}  {ALLOCATED}"
    check(code, {"y": y, "n": len(y), "w": np.ones(3)}, special.logsumexp(terms) + np.log(3))


def test_the_states_of_a_hidden_markov_model():
    states = np.array([0, 0, 0, 1, 1, 2, 2, 2, 0, 0, 1, 1, 1, 1, 2, 0, 0, 0])
    y, steps = 30 * states + np.random.default_rng(1).normal(size=len(states)), np.zeros((3, 3))
    np.add.at(steps, (states[:-1], states[1:]), 1)
    code = f"""{MEANS} for (k in 1:K) {{ P[k, 1:K] ~ ddirch(ones) }}  z[1] ~ dcat(ones)
        for (t in 2:n) {{ z[t] ~ dcat(P[z[t - 1], ]) }}  for (t in 1:n) {{ y[t] ~ dnorm(mu[z[t]], 1) }}"""
    exact = sum(log_normal_evidence(y[states == k]) + log_dirichlet(steps[k], np.ones(3)) for k in range(3))
    check(code, {"y": y, "n": len(y), "K": 3, "ones": np.ones(3)}, exact + np.log(6 / 3))


def test_a_loading_and_its_factor_can_both_change_sign():
    rng = np.random.default_rng(1)
    y = 3 * rng.normal(size=(12, 1)) + 0.5 * rng.normal(size=(12, 4))
    code = "l ~ dnorm(0, 0.1)  for (i in 1:12) { f[i] ~ dnorm(0, 1)  for (j in 1:4) { y[i, j] ~ dnorm(l * f[i], 4) } }"
    grid = np.linspace(-12, 12, 601)
    heights = [stats.multivariate_normal(cov=0.25 * np.eye(4) + at**2).logpdf(y).sum() for at in grid]
    exact = special.logsumexp(heights + stats.norm.logpdf(grid, 0, 10**0.5)) + np.log(0.04)
    check(code, {"y": y}, exact, {"l": 3, "f": y.mean(axis=1) / 3})


@pytest.mark.parametrize("starts", [[6], [6, 8]], ids=["one mode visited", "both"])
def test_a_second_component_written_as_a_difference(starts):
    y = np.concatenate(clusters(2)) + 20
    code = """p ~ dbeta(1, 1)  a ~ dnorm(0, 0.0004)  d ~ dnorm(0, 0.0004)
        for (i in 1:11) { z[i] ~ dbern(p)  y[i] ~ dnorm(a + d * z[i], 1) }"""
    covariances = [np.eye(11) + 2500 * (1 + np.outer(z, z)) for z in (y > 35, y < 35)]
    exact = special.logsumexp([stats.multivariate_normal(cov=one).logpdf(y) for one in covariances])
    inits = [{"a": 20, "d": 30} if start == 6 else {"a": 50, "d": -30} for start in (starts * 4)[:4]]
    check(code, {"y": y}, exact + special.betaln(8, 5), inits)


def test_chains_in_modes_that_no_symmetry_joins():
    code = "a ~ dnorm(7.5, 1)  b ~ dnorm(0, 0.01)  y ~ dnorm(abs(a - 7), 1e4)  w ~ dnorm(b - a, 1e4)"
    exact = np.log(sum(stats.norm.pdf(a, 7.5) * stats.norm.pdf(a, 0, 10) for a in (6, 8)))
    check(code, {"y": 1, "w": 0}, exact, [{"a": a, "b": a} for a in (6, 8, 6, 6)])


def test_chains_that_drift_apart_are_refused():
    code = "model { a ~ dnorm(0, 1)  b ~ dnorm(0, 1)  w ~ dnorm(b - a, 1e8) }"
    with pytest.raises(JagsError, match="chains are in different places"):
        jags_model(code, {"w": 0}, seed=1, samplers="gibbs").sample().log_marginal_likelihood()


def test_too_many_images_are_refused():
    code = "model { for (k in 1:20) { b[k] ~ dnorm(0, 1)  y[k] ~ dnorm(b[k] * b[k], 100) } }"
    with pytest.raises(JagsError, match="over 50,000 modes"):
        jags_model(code, {"y": np.linspace(2, 4, 20)}, seed=1).sample().log_marginal_likelihood()
