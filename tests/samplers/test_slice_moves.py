"""The slice update keeps its target, tuned or not and at any length of step, and finds any scale."""

import numpy as np
import pytest
from sampler_harness import assert_mean, columns, ess
from scipy import stats

from pyjags_lite import jags_model

NODES, SHARES = 40_000, [0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99]
# Each has its prior for a posterior, with a child that hides its family.
TARGETS = {
    "skewed": ("dweib(1.5, 1)", stats.weibull_min(1.5)),
    "heavy": ("dt(0, 1, 3)", stats.t(3)),
    "wide on a log scale": ("dlnorm(0, 0.002)", stats.lognorm(0.002**-0.5)),
    "tiny": ("dlogis(0, 1e6)", stats.logistic(0, 1e-6)),
    "huge": ("dlogis(0, 1e-6)", stats.logistic(0, 1e6)),
    "integer": ("dnegbin(0.3, 2)", stats.nbinom(2, 0.3)),
}


def lockstep(prior, starts):
    """A model, its chain, and the tables of its one update."""
    code = f"model {{ for (i in 1:N) {{ x[i] ~ {prior}  y[i] ~ dbern(0.5 + 1e-12 * sin(x[i])) }} }}"
    data = {"N": len(starts), "y": np.ones(len(starts))}
    model = jags_model(code, data, {"x": starts}, n_chains=1, n_adapt=0, seed=1, samplers="gibbs")
    chains = model._runner.chains
    (update,) = chains.plan.updates
    assert update.method == "slice"
    return model, chains.states[0], update.plan.record.nodes


def assert_exact(draws, cdf, edges):
    for edge in edges:
        mass = cdf(edge)
        assert_mean(f"P(x <= {edge:.3g})", draws[None] <= edge, mass, mass * (1 - mass), NODES / 2)


@pytest.mark.parametrize("name", TARGETS)
def test_exact_draws_stay_exact_at_every_iteration_without_adaptation(name):
    prior, exact = TARGETS[name]
    model, _, _ = lockstep(prior, starts := exact.rvs(NODES, np.random.default_rng(1)))
    draws = columns(model.sample("x", 12), "x")[0]
    assert (draws[2] != starts).mean() > 0.5
    for row in draws:
        assert_exact(row, exact.cdf, exact.ppf(SHARES))


def test_doubling_keeps_the_weights_of_a_narrow_mode_and_a_wide_one():
    """Only here does a doubled window reach points from which doubling would have stopped sooner."""
    generator, modes = np.random.default_rng(1), (stats.norm(-4, 0.2), stats.norm(4, 3))
    starts = np.choose(generator.integers(2, size=NODES), [mode.rvs(NODES, generator) for mode in modes])
    model, _, _ = lockstep("dnormmix(c(-4, 4), c(25, 1 / 9), c(0.5, 0.5))", starts)
    draws = columns(model.sample("x", 20, thin=20), "x")[0, 0]
    assert_exact(draws, lambda x: sum(mode.cdf(x) for mode in modes) / 2, [-4, -3, 0, 4])


@pytest.mark.parametrize("step", [0.3, 2, 6, 15, 1000])
@pytest.mark.parametrize("name", ["skewed", "heavy", "integer"])
def test_exact_draws_stay_exact_wherever_adaptation_left_the_steps(name, step):
    """Some nodes count as tuned and others do not, as after a short adaptation."""
    (prior, exact), generator = TARGETS[name], np.random.default_rng(1)
    model, state, nodes = lockstep(prior, starts := exact.rvs(NODES, generator))
    nodes.steps.of(state)[:] = generator.choice([-step, step], NODES)
    nodes.ages.of(state)[:] = generator.choice([0, 30], NODES, p=[0.1, 0.9])
    draws = columns(model.sample("x", 20, thin=20), "x")[0, 0]
    assert (draws != starts).mean() > 0.5
    assert_exact(draws, exact.cdf, exact.ppf(SHARES))


@pytest.mark.parametrize("n_adapt", [0, 5, 100])
def test_steps_change_only_during_adaptation(n_adapt):
    model, state, nodes = lockstep("dlogis(0, 100)", np.zeros(50))
    model.adapt(n_adapt)
    before = np.abs([nodes.steps.of(state), nodes.ages.of(state)])
    model.update(100)
    np.testing.assert_array_equal(np.abs([nodes.steps.of(state), nodes.ages.of(state)]), before)


@pytest.mark.parametrize(("scale", "start"), [(1e-8, 0), (1e8, 0), (1, 1e6)])
def test_any_scale_mixes_without_adaptation(scale, start):
    model, _, _ = lockstep(f"dlogis(0, {1 / scale})", np.full(3, float(start)))
    for draws in columns(model.sample("x", 2000, n_burnin=100), "x").T / scale:
        assert ess(draws.T) > 800
        assert_mean("P(|x| < 1)", abs(draws.T) < 1, np.tanh(0.5), 0.25, 400)


@pytest.mark.parametrize(("scale", "start"), [(1e-8, 0), (1e8, 0), (1, 1e6)])
def test_adaptation_finds_the_scale(scale, start):
    model, state, nodes = lockstep(f"dlogis(0, {1 / scale})", np.full(200, float(start)))
    model.adapt(200)
    steps = abs(nodes.steps.of(state)) / (scale * stats.logistic.std())
    assert steps.min() > 0.5 and steps.max() < 4


def test_nodes_keep_moving_when_their_scale_collapses():
    model, state, nodes = lockstep("dlogis(0, 1e4)", np.zeros(200))
    nodes.steps.of(state)[:], nodes.ages.of(state)[:] = 1, 1e9
    assert (np.diff(columns(model.sample("x", 50), "x")[0], axis=0) != 0).mean() > 0.8
