"""LOO terms and summed densities of random networks of discrete nodes, against enumeration."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from pyjags_lite import jags_model

SITES, MOST_COUNT = 2, 45
# A law as the model and as SciPy have it, from a number between 0 and 1, with how many values to enumerate.
LAWS = [
    ("dbern({})", stats.bernoulli, 2),
    ("dbin({}, 3)", lambda share: stats.binom(3, share), 4),
    ("dpois(4 * {})", lambda share: stats.poisson(4 * share), MOST_COUNT),
]
# Such a number from p and two parents. Some rule out values of the parents.
SHARES = [
    ("ilogit(p + {} - 0.7 * {})", lambda p, a, b: expit(p + a - 0.7 * b)),
    ("p * min({}, 1) / (1 + {})", lambda p, a, b: p * np.minimum(a, 1) / (1 + b)),
    ("p * step({} - {})", lambda p, a, b: p * (a >= b)),
    ("(1 - (1 - p) ^ ({} + 1)) + 0 * {}", lambda p, a, b: 1 - (1 - p) ** (a + 1) + 0 * b),
]


class Network:
    def __init__(self, seed):
        generator = np.random.default_rng(seed)
        self.latent = int(generator.integers(1, 5))
        counted = generator.integers(self.latent + 2)  # at most one latent node is a count
        self.nodes, self.values, lines = [], [], []
        for number in range(self.latent + int(generator.integers(1, 5))):
            is_latent = number < self.latent
            law = LAWS[2 if is_latent and number == counted else generator.integers(3 - is_latent)]
            share = SHARES[generator.integers(len(SHARES))]
            parents = generator.integers(-1, min(number, self.latent), 2)  # -1 stands for the number 1
            names = [f"v{parent}[i]" if parent >= 0 else "1" for parent in parents]
            lines.append(f"v{number}[i] ~ {law[0].format('(' + share[0].format(*names) + ')')}")
            self.nodes.append((law, share, parents))
            chances = share[1](0.6, *[[*self.values, np.ones(SITES)][parent] for parent in parents])
            self.values.append(law[1](chances).rvs(random_state=generator))
        self.code = f"model {{ p ~ dbeta(3, 3)  for (i in 1:{SITES}) {{ {'  '.join(lines)} }} }}"
        self.data = {f"v{number}": values for number, values in enumerate(self.values) if number >= self.latent}

    def exact(self, p):
        """The log probability of the data, and of each observation given the others."""
        grid = list(np.indices([law[2] for law, _, _ in self.nodes[: self.latent]]).reshape(self.latent, -1))
        whole, left_out = 0, {}
        for site in range(SITES):
            values = [*grid, *[seen[site] for seen in self.data.values()], 1]
            terms = [
                law[1](share[1](p, *[values[parent] for parent in parents])).pmf(values[number]) + 0 * grid[0]
                for number, (law, share, parents) in enumerate(self.nodes)
            ]
            whole += (own := np.log(np.prod(terms, axis=0).sum()))
            for number in range(self.latent, len(terms)):
                left_out[f"v{number}[{site + 1}]"] = own - np.log(np.delete(terms, number, 0).prod(axis=0).sum())
        return whole, left_out


@pytest.mark.parametrize("seed", range(30))
def test_a_random_network(seed):
    network = Network(seed)
    model = jags_model(network.code, network.data, n_chains=1, seed=1)
    samples, is_summed = model.sample("p", 200), "not summed out" not in set(model.samplers(explain=True).method)
    found, p = samples.fit.log_likelihood(None, False), samples["p"][0]
    if "conditional" in found.note:  # some nodes may be out of reach, and then the note must say so
        assert not is_summed
        return
    for draw in p.argmin(), p.argmax():
        whole, left_out = network.exact(p[draw])
        np.testing.assert_allclose(found.pointwise[0, draw], [left_out[name] for name in found.names], atol=1e-5)
        prior = stats.beta.logpdf(p[draw], 3, 3) + np.log(p[draw] * (1 - p[draw]))
        if is_summed:
            point = samples.fit.unconstrained_draws()[0, [draw]]
            np.testing.assert_allclose(samples.fit.log_joint(point), whole + prior, atol=1e-5)
