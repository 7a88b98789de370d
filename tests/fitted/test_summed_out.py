"""LOO terms and marginal likelihoods with discrete nodes summed out, against enumeration. All data are synthetic."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

from pyjags_lite import JagsError, jags_model

bernoulli, binomial, poisson, normal = stats.bernoulli.pmf, stats.binom.pmf, stats.poisson.pmf, stats.norm.pdf


def configurations(values, nodes):
    return np.indices((values,) * nodes).reshape(nodes, -1)


@dataclass
class Enumerated:
    """A model of ``p ~ dbeta(3, 3)`` and discrete nodes.

    ``parts(p)`` yields each independent set of nodes: the prior of its configurations, and each observation's
    likelihood in them by name.
    """

    code: str
    y: list
    parts: Callable
    bridged: bool = True

    def log_evidence(self, p):
        return sum(np.log(prior @ np.prod(list(terms.values()), axis=0)) for prior, terms in self.parts(p))

    def left_out(self, p):
        logs = {}
        for prior, terms in self.parts(p):
            for name, term in terms.items():
                others = prior * np.prod([value for other, value in terms.items() if other != name], axis=0)
                logs[name] = np.log(others @ term / others.sum())
        return logs

    def samples(self):
        return sampled(self.code, json.dumps(self.y))


@cache
def sampled(code, y):
    model = jags_model(f"model {{ p ~ dbeta(3, 3)  {code} }}", {"y": json.loads(y)}, n_chains=2, seed=1)
    return model.sample("p", 1500)


def counted(law, prior, y, bridged=True):
    def parts(p):
        n = np.arange(1200)
        for i, row in enumerate(y, 1):
            yield prior(n, p), {f"y[{i},{j}]": binomial(seen, n, p) for j, seen in enumerate(row, 1)}

    code = f"for (i in 1:{len(y)}) {{ {law}  for (j in 1:{len(y[0])}) {{ y[i, j] ~ dbin(p, n[i]) }} }}"
    return Enumerated(code, y, parts, bridged)


def removals(p):
    n = np.arange(100)
    yield poisson(n, 9), {"y[1]": binomial(4, n, p), "y[2]": np.nan_to_num(binomial(2, n - 4, p))}


FORK = [[[0, 0], [0, 0], [0, 0]], [[0, 0], [1, 0], [0, 0]], [[0, 0], [1, 0], [0, 0]], [[1, 1], [0, 0], [0, 1]]]


def forks(p):
    w, *z = configurations(2, 4)
    for i, sites in enumerate(FORK, 1):
        terms = {f"y[{i},{j + 1},{k + 1}]": bernoulli(sites[j][k], p * z[j]) for j in range(3) for k in range(2)}
        yield bernoulli(w, 0.7) * bernoulli(z, 0.6 * w).prod(axis=0), terms


def histories(seen, entry):
    def parts(p):
        z = configurations(2, len(seen[0]))
        chances = 0.8 * z[:-1] + entry * (1 - z[:-1]).cumprod(axis=0)
        for i, row in enumerate(seen, 1):
            terms = {f"y[{i},{t + 1}]": bernoulli(row[t], p * z[t]) for t in range(len(row))}
            yield bernoulli(z[0], 0.6) * bernoulli(z[1:], chances).prod(axis=0), terms

    chance = "0.8 * z[i, t - 1]" + (f" + {entry} * prod(out[i, 1:(t - 1)])" if entry else "")
    code = f"""for (i in 1:{len(seen)}) {{
      z[i, 1] ~ dbern(0.6)  for (t in 2:{len(seen[0])}) {{ z[i, t] ~ dbern({chance}) }}
      for (t in 1:{len(seen[0])}) {{ y[i, t] ~ dbern(p * z[i, t])  out[i, t] <- 1 - z[i, t] }} }}"""
    return Enumerated(code, seen, parts)


def many_states(p):
    z = configurations(14, 3) + 1
    moves = (1 + 5 * (z[1:] == z[:-1])).prod(axis=0) / 19**2 / 14
    yield moves, {f"y[{t + 1}]": normal(seen, p * z[t]) for t, seen in enumerate([2, 3, 6])}


def many_classes(p):
    w, z = np.indices((2, 100)).reshape(2, -1)
    for i, seen in enumerate([0.5, 40], 1):
        yield bernoulli(w, 0.7) / 100, {f"y[{i}]": normal(seen, p * w * (z + 1))}


def covariances(p):
    for i, row in enumerate([[0.3, 1, 0, 2, -1], [2, -2, 1, 0, 3]], 1):
        each = [stats.multivariate_normal.pdf(row, cov=p * z * np.eye(5) + 0.5) for z in (1, 2)]
        yield np.array([0.25, 0.75]), {f"y[{i},1:5]": np.array(each)}


SEEN = [[0] * 10, [0, 0, 1, 0, 0, 0, 1, 0, 0, 0], [0, 0, 1, 0, 0, 0, 1, 0, 0, 0], [0, 1] + [0] * 8]
CASES = {
    "N-mixture": counted("n[i] ~ dpois(5)", lambda n, p: poisson(n, 5), [[0, 0, 0], [5, 1, 2], [3, 3, 1]]),
    "N-mixture of hundreds": counted("n[i] ~ dpois(600)", lambda n, p: poisson(n, 600), [[290, 310], [330, 280]]),
    "removals": Enumerated("n ~ dpois(9)  y[1] ~ dbin(p, n)  y[2] ~ dbin(p, n - y[1])", [4, 2], removals),
    "counts with a long tail": counted(
        "n[i] ~ dnegbin(0.1, 1)", lambda n, p: stats.nbinom.pmf(n, 1, 0.1), [[2], [0], [5]]
    ),
    "zero-inflated counts": counted(
        "w[i] ~ dbern(0.7)  n[i] ~ dpois(7 * w[i])",
        lambda n, p: 0.7 * poisson(n, 7) + 0.3 * (n == 0),
        [[0, 0], [0, 2], [4, 3]],
    ),
    "fork": Enumerated(
        """for (i in 1:4) { w[i] ~ dbern(0.7)
          for (j in 1:3) { z[i, j] ~ dbern(0.6 * w[i])  for (k in 1:2) { y[i, j, k] ~ dbern(p * z[i, j]) } } }""",
        FORK,
        forks,
    ),
    "chain": histories(SEEN, 0),
    "long memory": histories(SEEN, 0.3),
    # The samplers leave the rest to Gibbs updates.
    "chain of many states": Enumerated(
        """for (a in 1:14) { even[a] <- 1  for (b in 1:14) { move[a, b] <- 1 + 5 * (a == b) } }  z[1] ~ dcat(even)
        for (t in 2:3) { z[t] ~ dcat(move[z[t - 1], ]) }  for (t in 1:3) { y[t] ~ dnorm(p * z[t], 1) }""",
        [2, 3, 6],
        many_states,
        bridged=False,
    ),
    "many classes and an indicator": Enumerated(
        "for (i in 1:2) { w[i] ~ dbern(0.7)  z[i] ~ dcat(rep(1, 100))  y[i] ~ dnorm(p * w[i] * z[i], 1) }",
        [0.5, 40],
        many_classes,
        bridged=False,
    ),
    "classes that choose a covariance": Enumerated(
        """for (k in 1:2) { for (a in 1:5) { for (b in 1:5) { s[a, b, k] <- p * k * (a == b) + 0.5 } } }
        for (i in 1:2) { z[i] ~ dcat(c(1, 3))  y[i, 1:5] ~ dmnorm.vcov(rep(0, 5), s[, , z[i]]) }""",
        [[0.3, 1, 0, 2, -1], [2, -2, 1, 0, 3]],
        covariances,
        bridged=False,
    ),
}


def check_loo(case):
    samples = case.samples()
    found, p = samples.fit.log_likelihood(None, False), samples["p"][0]
    for draw in [0, 1, p.argmin(), p.argmax()]:
        exact = case.left_out(p[draw])
        np.testing.assert_allclose(found.pointwise[0, draw], [exact[name] for name in found.names], atol=1e-5)
    assert "summed out" in found.note and "conditional" not in found.note


def check_marginal_likelihood(case):
    fit = case.samples().fit
    points = np.sort(fit.unconstrained_draws()[0], axis=0)[::250]
    p = expit(points[:, 0])
    exact = [case.log_evidence(one) for one in p] + stats.beta.logpdf(p, 3, 3) + np.log(p * (1 - p))
    np.testing.assert_allclose(fit.log_joint(points), exact, rtol=0, atol=1e-6)  # which a truncated tail would fail
    grid = (np.arange(300) + 0.5) / 300
    with np.errstate(divide="ignore"):
        exact = logsumexp([case.log_evidence(p) for p in grid] + stats.beta.logpdf(grid, 3, 3)) - np.log(300)
    found = case.samples().log_marginal_likelihood()
    assert found.error < 0.01 and abs(found.value - exact) < 5 * found.error


@pytest.mark.parametrize("name", CASES)
def test_each_observation_is_scored_given_the_others(name):
    check_loo(CASES[name])


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.bridged])
def test_marginal_likelihood(name):
    check_marginal_likelihood(CASES[name])


@pytest.mark.parametrize(
    ("code", "data", "reason"),
    [
        ("n ~ dpois(500)  y ~ dnorm(n / 500, 1)", {"y": 1}, "counts too large"),
        ("n ~ dpois(3)  m ~ dpois(n)  y ~ dnorm(n + m, 1)", {"y": 2}, "depends on other latent counts"),
        ("for (j in 1:3) { g[j] ~ dbern(0.5) }  y ~ dnorm(inprod(g, 1:3), 1)", {"y": 3}, "meet in one observation"),
        ("n ~ dcat(rep(1, 50))  y ~ dnorm(n, 1)", {"y": 3}, "too many possible values"),
    ],
)
def test_a_refusal_gives_the_reason(code, data, reason):
    with pytest.raises(JagsError, match=reason):
        jags_model(f"model {{ {code} }}", data, n_chains=1, seed=1).sample(n_iter=10).log_marginal_likelihood()


@pytest.mark.parametrize("own", ["e[i] ~ dnorm(0, 1)", "e[i] ~ dpois(400)"])
def test_the_note_names_what_the_summed_nodes_rest_on(own):
    code = f"model {{ for (i in 1:3) {{ {own}  z[i] ~ dbern(ilogit(sin(e[i])))  y[i] ~ dnorm(z[i], 1) }} }}"
    note = jags_model(code, {"y": [0, 1, 2]}, n_chains=1, seed=1).sample("z", 10).fit.log_likelihood(None, False).note
    assert "of z were summed out" in note and "conditional on the latent nodes of e" in note
