"""What steers Hamiltonian paths. A fault here mostly costs speed, so no test of a posterior would show it."""

import json
from pathlib import Path

import numba
import numpy as np
import pytest
from sampler_harness import Exact, assert_mean, between, ess, fit
from scipy import stats

from pyjags_lite import Model
from pyjags_lite.engine.chains import Planning
from pyjags_lite.native.records import unpack_in
from pyjags_lite.native.runtime import doubles
from pyjags_lite.samplers.gradient import hamiltonian
from pyjags_lite.samplers.gradient.metric import diagonal, estimate_metric
from pyjags_lite.samplers.gradient.target import Plan, evaluate
from pyjags_lite.samplers.gradient.warping import NO_WARPS, fit_warps

CASES = Path(__file__).parents[2] / "benchmarks" / "cases"
SKEWED = Exact(
    "a ~ dexp(1)  y ~ dpois(a)  p ~ dunif(0, 1)  k ~ dbin(p, 9)",
    {"y": 0, "k": 9},
    {"a": between(0, 9, 4000), "p": between(0, 1, 1000)},
    lambda a, p: -2 * a + 9 * np.log(p),
    "Hamiltonian",
    quantiles=(0.005, 0.05, 0.5, 0.95, 0.995),
)


def surface_of(model):
    chains = model._runner.chains
    return chains.plan.hamiltonian.surface(chains.states[0])


def log_densities(model, positions):
    chains = model._runner.chains
    plan, state = chains.plan.hamiltonian.plan, chains.states[0]
    return np.array([_evaluated(state.address, plan.address, row, np.zeros_like(row)) for row in positions])


@numba.njit
def _evaluated(state, plan, position, gradient):
    return evaluate(
        doubles(state),
        unpack_in(doubles(state), plan, Plan),
        doubles(position.ctypes.data),
        doubles(gradient.ctypes.data),
    )


@pytest.mark.parametrize(
    "name", ["cormack-jolly-seber", "m-array-survival", "pharmacokinetic-mixed", "state-space-population"]
)
def test_the_gradient_is_the_slope_of_the_density(name):
    """Through warps, kept derivatives, shared scalars, shortened recursions and reordered rows."""
    data = {key: np.array(value, float) for key, value in json.loads((CASES / name / "data.json").read_text()).items()}
    model = Model((CASES / name / "model.bug").read_text(), data, 1, 1)
    model.adapt(500)
    surface = surface_of(model)
    position, steps = surface.position, 1e-5 * surface.metric.scale
    above, below = (log_densities(model, position + sign * np.diag(steps)) for sign in (1, -1))
    np.testing.assert_allclose(surface.gradients(position[None])[0] * steps, (above - below) / 2, atol=1e-9, rtol=1e-5)


def test_warped_coordinates_are_exact():
    assert sorted(surface_of(SKEWED.check("auto")).warps.coordinate) == [0, 1]


def test_only_skewed_coordinates_are_warped():
    generator = np.random.default_rng(1)
    u, v, w = np.log(generator.exponential(size=200)), generator.normal(size=200), generator.logistic(size=200)
    draws, gradients = np.transpose([v, u, w]), np.transpose([-v, 1 - np.exp(u), -np.tanh(w / 2)])
    assert fit_warps(draws, gradients, 0).coordinate.tolist() == [1]
    assert fit_warps(draws, gradients, 2).coordinate.size == 0


def test_paths_that_are_retried_in_finer_steps_are_exact(monkeypatch):
    """The step suits the wide side of a density and fails on its steep side, which only retried paths reach."""
    monkeypatch.setattr(hamiltonian, "fit_warps", lambda *_: NO_WARPS)
    model = fit("a ~ dgamma(0.5, 1)  y ~ dpois(a)", {"y": 0}, "auto", "Hamiltonian", n_chains=1)
    tuning = surface_of(model).tuning
    tuning.step, tuning.duration, tuning.leapfrogs, tuning.iterations = 1.9, 1.9, 0, 0
    draws = model.sample("a", 200_000).column("a")
    tuning = surface_of(model).tuning
    assert tuning.leapfrogs > 1.6 * tuning.iterations  # 1.3 times without retries
    for share in (0.01, 0.5, 0.9, 0.99):
        below = draws < stats.gamma.ppf(share, 0.5, scale=0.5)
        assert_mean(f"the share below quantile {share}", below, share, share * (1 - share), 3000)


def test_long_paths_do_not_just_mirror_a_draw():
    model = fit("for (i in 1:5) { x[i] ~ dnorm(0, 1)  y[i] ~ dnorm(x[i], 1) }", {"y": np.zeros(5)}, "auto", n_chains=1)
    tuning = surface_of(model).tuning
    tuning.step, tuning.duration = 0.3, np.pi
    assert ess(model.sample("x", 5000).column("x[1]") ** 2) > 1000


def test_a_far_start_is_climbed_from():
    code = "model { a ~ dlogis(0, 1e-6)  b ~ dlogis(0, 1e-6)  for (i in 1:3) { y[i] ~ dnorm(a + b * i, 100) } }"
    model = Model(code, {"y": [1, 2, 3]}, 1, 1)
    model.initialize({"a": 1e5, "b": -1e4})
    model._runner.chains.replan(Planning.GRADIENT)
    surface = surface_of(model)
    surface.fit_locally()
    assert surface.climb(np.zeros(2, bool))
    assert np.abs(np.sort(surface.position) - [0, 1]).max() < 1


@pytest.mark.parametrize(("correlation", "rank"), [(0, 0), (0.999, 2)])
def test_the_metric_corrects_only_the_directions_that_need_it(correlation, rank):
    covariance = np.eye(10)
    covariance[0, 1] = covariance[1, 0] = correlation
    draws = np.random.default_rng(1).multivariate_normal(np.zeros(10), covariance, 300)
    metric = estimate_metric(draws, -draws @ np.linalg.inv(covariance), diagonal(np.ones(10)), 10, 1000)
    assert len(metric.variances) == rank
    np.testing.assert_allclose(metric.marginal_variances(), 1, rtol=0.2)


def test_gradients_near_overflow_give_a_diagonal_metric():
    draws, gradients = np.random.default_rng(1).normal(size=(2, 50, 3)) * [1e100, 1, 1]
    found = estimate_metric(draws, gradients, diagonal(np.ones(3)), 3, 100)
    assert np.isfinite(found.scale).all() and not len(found.directions)


def test_a_ridge_that_a_log_would_bend_is_straightened_and_exact():
    y = 365 * np.random.default_rng(5).weibull(8, 30)

    def log_density(k, b):
        hazard = np.exp(b) * (y**k).sum(axis=1)[:, None]
        return 30 * (np.log(k) + b) + k * (np.log(y).sum() - 0.1) - hazard - 5e-5 * b * b

    code = "k ~ dexp(0.1)  b ~ dnorm(0, 1e-4)  for (i in 1:30) { y[i] ~ dweib(k, exp(b)) }"
    case = Exact(code, {"y": y}, {"k": between(3, 17, 2800), "b": between(-101, -17, 2800)}, log_density, "Hamiltonian")
    assert 1 in surface_of(case.check("auto")).warps.power
