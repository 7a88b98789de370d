"""Arrays that only a summed subscript needed are left out of the gradient, and still kept up to date."""

import numpy as np
from sampler_harness import Exact, between, fit

CODE = """use ~ dunif(0, 1)  hit ~ dunif(0.3, 1)
  for (i in 1:n) {
    z[i] ~ dbern(use)
    for (j in 1:4) {
      odds[i, j, 1, 1] <- 0.9  odds[i, j, 2, 1] <- 0.1
      odds[i, j, 1, 2] <- 1 - hit * effort[j]  odds[i, j, 2, 2] <- hit * effort[j]
      y[i, j] ~ dcat(odds[i, j, 1:2, z[i] + 1])
    }
  }"""
EFFORT = np.array([1, 0.8, 1, 0.6])


def sites(n):
    generator = np.random.default_rng(1)
    chance = np.where(generator.random((n, 1)) < 0.5, 0.7 * EFFORT, 0.1)
    return {"n": n, "effort": EFFORT, "y": 1 + (generator.random((n, 4)) < chance)}


def test_the_posterior_and_the_arrays():
    data = sites(60)

    def log_density(use, hit):
        seen, chance = data["y"] == 2, hit[..., None, None] * EFFORT
        used, unused = np.where(seen, chance, 1 - chance).prod(axis=-1), np.where(seen, 0.1, 0.9).prod(axis=-1)
        return np.log(use[..., None] * used + (1 - use[..., None]) * unused).sum(axis=-1)

    axes = {"use": between(0, 1, 200), "hit": between(0.3, 1, 200)}
    model = Exact(CODE, data, axes, log_density, auto="summed out").check("auto")
    assert len(model._runner.chains.plan.summed.stale)
    samples = model.sample(["hit", "odds"], 20)
    np.testing.assert_allclose(
        np.asarray(samples["odds"])[:, :, -1, :, 1, 1], samples.column("hit")[..., None] * EFFORT
    )


def test_a_gradient_costs_no_more_for_more_sites_of_the_same_kinds():
    few, many = (fit(CODE, sites(n), "auto", n_chains=1)._runner.chains.plan.hamiltonian for n in (300, 3000))
    assert many.plan.record.gradient.work < 1.5 * few.plan.record.gradient.work
