"""The slice update keeps its target at any length of step, and finds a good length from a bad one."""

import numpy as np
import pytest
from sampler_harness import assert_mean, columns
from scipy import stats

from pyjags_lite import jags_model

NODES = 40_000
# Each has its prior for a posterior, with a child that hides its family.
TARGETS = {
    "skewed": ("dweib(1.5, 1)", stats.weibull_min(1.5)),
    "heavy": ("dt(0, 1, 3)", stats.t(3)),
    "integer": ("dnegbin(0.3, 2)", stats.nbinom(2, 0.3)),
}


def lockstep(prior, starts):
    """A model, the values of its chain, and the plan of its one update."""
    code = f"model {{ for (i in 1:N) {{ x[i] ~ {prior}  y[i] ~ dbern(0.5 + 1e-12 * sin(x[i])) }} }}"
    data = {"N": len(starts), "y": np.ones(len(starts))}
    model = jags_model(code, data, {"x": starts}, n_chains=1, n_adapt=0, seed=1, samplers="gibbs")
    chains = model._runner.chains
    (update,) = chains.updates
    assert update.method == "slice"
    return model, chains.states[0].values, update.plan.record


@pytest.mark.parametrize("step", [0.3, 2, 6, 15, 1000])
@pytest.mark.parametrize("name", TARGETS)
def test_exact_draws_stay_exact(name, step):
    (prior, exact), generator = TARGETS[name], np.random.default_rng(1)
    starts = exact.rvs(NODES, generator)
    model, values, plan = lockstep(prior, starts)
    values[plan.steps : plan.steps + NODES] = generator.choice([-step, step], NODES)
    values[plan.ages : plan.ages + NODES] = 1e9
    draws = columns(model.sample("x", 20, thin=20), "x")[0, 0]
    assert (draws != starts).mean() > 0.5
    for edge in exact.ppf([0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99]):
        mass = exact.cdf(edge)
        assert_mean(f"P(x <= {edge:.3g})", draws[None] <= edge, mass, mass * (1 - mass), NODES / 2)


@pytest.mark.parametrize(("scale", "start"), [(1e-8, 0), (1e8, 0), (1, 1e6)])
def test_steps_find_the_scale_without_adaptation(scale, start):
    model, values, plan = lockstep(f"dlogis(0, {1 / scale})", np.full(200, float(start)))
    model.update(200)
    steps = abs(values[plan.steps : plan.steps + 200]) / (scale * stats.logistic.std())
    assert (values[plan.ages : plan.ages + 200] == 50).all()
    assert steps.min() > 0.5 and steps.max() < 4


def test_nodes_keep_moving_when_their_scale_collapses():
    model, values, plan = lockstep("dlogis(0, 1e4)", np.zeros(200))
    values[plan.steps : plan.steps + 200], values[plan.ages : plan.ages + 200] = 1, 1e9
    assert (np.diff(columns(model.sample("x", 50), "x")[0], axis=0) != 0).mean() > 0.8
