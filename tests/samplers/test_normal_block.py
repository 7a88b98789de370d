"""Jointly normal nodes are integrated out and redrawn in one block, exactly, or else left to the other updates."""

import numpy as np
import pytest
from sampler_harness import Calibration, assert_mean, assert_same_law, between, fit, plan_of

from pyjags_lite.samplers.gradient.warping import NO_WARPS
from pyjags_lite.samplers.normal import normal_block

BLOCK = "redrawn in one block"
N = 30
GENERATOR = np.random.default_rng(1)
Y = GENERATOR.normal(0, 0.7, N).cumsum() + GENERATOR.normal(0, 1, N)
X = GENERATOR.normal(size=(N, 20))
WALK = "x[1] ~ dnorm(0, 0.1)  for (t in 2:N) { x[t] ~ dnorm(x[t - 1], tau) }"
STEPS = np.minimum.outer(np.arange(N), np.arange(N))  # the covariance of a standard walk from 0


def check_exact(code, data, name, points, log_prior, law, targets, n_iter=6000):
    """One unknown, ``name``, on a grid. ``law(value)`` is the covariance of y and then the targets, all of mean 0."""
    seen, logs, means, variances = np.flatnonzero(~np.isnan(data["y"])), [], [], []
    y = data["y"][seen]
    for value in points:
        covariance = law(value)
        own, cross = covariance[np.ix_(seen, seen)], covariance[N:, seen]
        logs.append(log_prior(value) - 0.5 * (np.linalg.slogdet(own)[1] + y @ np.linalg.solve(own, y)))
        means.append(cross @ np.linalg.solve(own, y))
        variances.append(np.diag(covariance[N:, N:] - cross @ np.linalg.solve(own, cross.T)))
    weights = np.exp(logs - np.max(logs))
    weights /= weights.sum()
    model = fit(code, {**data, "N": N}, "auto", BLOCK)
    samples = model.sample([name, *targets], n_iter)
    assert_same_law(name, samples.column(name), points, weights)
    for target, mean, variance in zip(targets, np.transpose(means), np.transpose(variances), strict=True):
        draws, centre = samples.column(target), weights @ mean
        spread = weights @ (variance + (mean - centre) ** 2)
        assert_mean(target, draws, centre, spread, 1000)
        squares = (draws - centre) ** 2
        assert_mean(f"the variance of {target}", squares, spread, squares.var(), 1000)
    return model


def with_targets(signal, noise, rows):
    """The covariance of signal + noise, and then of some rows of the signal."""
    chosen = [*range(N), *rows]
    return signal[np.ix_(chosen, chosen)] + np.diag(np.r_[np.broadcast_to(noise, N), np.zeros(len(rows))])


@pytest.fixture
def at_any_cost(monkeypatch):
    monkeypatch.setattr(normal_block, "_CHEAP", np.inf)


def test_level_with_drift_gaps_and_unequal_noise():
    y, noise = np.where(np.isin(np.arange(N), [4, 5, 17]), np.nan, Y), np.linspace(0.5, 2, N)
    code = """s ~ dunif(0, 3)  drift ~ dnorm(0, 4)  x[1] ~ dnorm(0, 0.1)
        for (t in 2:N) { x[t] ~ dnorm(x[t - 1] + drift, 1 / (s * s)) }
        for (t in 1:N) { y[t] ~ dnorm(x[t], 1 / noise[t]) }"""
    trend = 10 + np.outer(np.arange(N), np.arange(N)) / 4

    def law(s):
        return with_targets(trend + s * s * STEPS, noise, [0, 4, N - 1])

    targets = ["x[1]", "x[5]", f"x[{N}]"]
    check_exact(code, {"y": y, "noise": noise}, "s", between(0, 3), np.zeros_like, law, targets)


def test_a_normal_coefficient_of_the_effects_stays_in_the_hamiltonian_update():
    code = """phi ~ dnorm(0.5, 4)  x[1] ~ dnorm(0, 1)  for (t in 2:N) { x[t] ~ dnorm(phi * x[t - 1], 2) }
        for (t in 1:N) { y[t] ~ dnorm(x[t], 1) }"""

    def law(phi):
        root = np.linalg.inv(np.eye(N) - phi * np.eye(N, k=-1)) * np.sqrt(np.r_[1, np.full(N - 1, 0.5)])
        return with_targets(root @ root.T, 1, [9])

    check_exact(code, {"y": Y}, "phi", between(-0.5, 1.4), lambda phi: -2 * (phi - 0.5) ** 2, law, ["x[10]"])


def test_an_offset_with_a_flat_prior_stays_in_the_hamiltonian_update():
    code = f"tau <- 2  b ~ dflat()  {WALK}  for (t in 1:N) {{ y[t] ~ dnorm(x[t] + b * z[t], 1) }}"
    model = fit(code, {"y": Y, "z": X[:, 0], "N": N}, "auto", f"x: integrated out, then {BLOCK}; b: Hamiltonian")
    pull = np.linalg.solve(10 + STEPS / 2 + np.eye(N), X[:, 0])
    points = between(-2, 2)
    weights = np.exp(points * (pull @ Y) - 0.5 * points**2 * (pull @ X[:, 0]))
    assert_same_law("b", model.sample("b", 4000).column("b"), points, weights / weights.sum())


def test_collinear_predictors_in_a_stored_sum(at_any_cost):
    design = np.tile(X[:, :10], 4)  # too long a sum to be inlined
    code = f"""s ~ dunif(0, 3)  tau <- pow(s, -2)  {WALK}  for (j in 1:40) {{ b[j] ~ dnorm(0, 1.0E-6) }}
        for (t in 1:N) {{ m[t] <- x[t] + inprod(X[t, ], b)  y[t] ~ dnorm(m[t], 1) }}"""

    def law(s):
        return with_targets(10 + s * s * STEPS + 1e6 * design @ design.T, 1, [7])

    model = check_exact(code, {"y": Y, "X": design}, "s", between(0, 3), np.zeros_like, law, ["m[8]"])
    assert model._runner.chains.joint.stored


def test_with_nothing_else_unknown_the_draws_are_independent():
    model = fit(f"tau <- 2  {WALK}  for (t in 1:N) {{ y[t] ~ dnorm(x[t], 1) }}", {"y": Y, "N": N}, "auto", BLOCK)
    covariance = np.linalg.inv(np.linalg.inv(10 + STEPS / 2) + np.eye(N))
    assert_mean("x[3]", model.sample("x[3]", 3000).column("x[3]"), (covariance @ Y)[2], covariance[2, 2], 5000)


def test_another_update_conditions_on_fresh_draws():
    code = f"k ~ dunif(0, 4)  tau <- trunc(k) + 0.5  {WALK}  for (t in 1:N) {{ y[t] ~ dnorm(x[t], 1) }}"

    def law(k):
        return with_targets(10 + STEPS / (np.trunc(k) + 0.5), 1, [9])

    check_exact(code, {"y": Y}, "k", between(0, 4), np.zeros_like, law, ["x[10]"], n_iter=12_000)


def test_beside_summed_out_nodes_and_rescaled_effects():
    code = f"""s ~ dunif(0, 3)  tau <- pow(s, -2)  {WALK}  for (t in 1:N) {{ y[t] ~ dnorm(x[t], 1) }}
        mu ~ dnorm(0, 1)  spread ~ dgamma(2, 2)
        for (j in 1:5) {{ e[j] ~ dnorm(mu, spread)  z[j] ~ dbern(0.5)  c[j] ~ dpois(exp(e[j] + z[j])) }}"""

    def law(s):
        return with_targets(10 + s * s * STEPS, 1, [9])

    model = check_exact(code, {"y": Y, "c": np.arange(5)}, "s", between(0, 3), np.zeros_like, law, ["x[10]"])
    assert "z: summed out" in plan_of(model)
    assert "the effects e are rescaled" in plan_of(model)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1, 1e6), (1e8, 0), (1e-8, 0)])
def test_a_precision_that_wanders_far_above_the_data(scale, shift):
    """The series is flat, so the level's precision runs up to its prior's limit: up to 1e19 times the data's."""
    y, rate = np.random.default_rng(2).normal(size=N), 1e-3 * min(scale**2, 1e-5 if shift else 1)
    code = """tau ~ dgamma(0.001, rate)  u <- log(tau * scale * scale)  x[1] ~ dnorm(0, 1.0E-20 / (scale * scale))
        for (t in 2:N) { x[t] ~ dnorm(x[t - 1], tau) }  for (t in 1:N) { y[t] ~ dnorm(x[t], 1 / (scale * scale)) }
        last <- (x[N] - shift) / scale"""
    data = {"y": scale * y + shift, "scale": scale, "shift": shift, "rate": rate, "N": N}
    samples = fit(code, data, "auto", BLOCK).sample(["u", "last"], 10_000)
    # A Kalman filter from a diffuse start, at every point.
    points = between(-6, 50, 2000)
    mean, variance, logs = y[0], 1.0, 0.001 * points - rate / scale**2 * np.exp(points)
    for value in y[1:]:
        total = variance + np.exp(-points) + 1
        logs -= 0.5 * (np.log(total) + (value - mean) ** 2 / total)
        mean, variance = value - (value - mean) / total, 1 - 1 / total
    weights = np.exp(logs - logs.max())
    weights /= weights.sum()
    assert_same_law("u", samples.column("u"), points, weights)
    centre = weights @ mean
    assert_mean("the last level", samples.column("last"), centre, weights @ (variance + (mean - centre) ** 2), 1000)


def test_the_gradient_is_exact_where_entries_cancel():
    """Seasonal sums leave zeros in the factorisation that its pattern does not show."""
    count, period = 72, 12
    y = np.random.default_rng(3).normal(size=count).cumsum()
    code = """for (j in 1:3) { u[j] ~ dt(0, 1, 4) }  x[1] ~ dnorm(0, 1)  for (t in 1:11) { s[t] ~ dnorm(0, 1) }
        for (t in 2:N) { x[t] ~ dnorm(x[t - 1], exp(u[1])) }
        for (t in 12:N) { s[t] ~ dnorm(-sum(s[(t - 11):(t - 1)]), exp(u[2])) }
        for (t in 1:N) { y[t] ~ dnorm(x[t] + s[t], exp(u[3])) }"""
    chains = fit(code, {"y": y, "N": count}, "auto", BLOCK, n_chains=1)._runner.chains
    surface = chains.plan.hamiltonian.surface(chains.states[0])
    surface.warps = NO_WARPS
    time = np.arange(count)
    sums = np.where(time[:, None] < period - 1, np.eye(count), np.tri(count) - np.tri(count, k=-period))

    def log_density(u):
        level = np.tri(count) * np.where(time < 1, 1, np.exp(-u[0] / 2))
        season = np.linalg.inv(sums) * np.where(time < period - 1, 1, np.exp(-u[1] / 2))
        covariance = level @ level.T + season @ season.T + np.exp(-u[2]) * np.eye(count)
        deviance = np.linalg.slogdet(covariance)[1] + y @ np.linalg.solve(covariance, y)
        return -0.5 * deviance - 2.5 * np.log1p(u**2 / 4).sum()

    for u in np.array([[0.3, 1, -0.5], [2, 6, 0], [30, 40, -3]]):
        exact = [(log_density(u + step) - log_density(u - step)) / 2e-4 for step in 1e-4 * np.eye(3)]
        np.testing.assert_allclose(surface.gradients(u[None])[0], exact, rtol=1e-4, atol=1e-4)


def test_calibration(at_any_cost):
    def simulate(generator, count):
        tau, phi, mu = generator.gamma(4, 0.5, count), generator.normal(0.5, 0.2, count), generator.normal(size=count)
        x = generator.normal(size=(count, 14))
        for t in range(1, 14):
            x[:, t] = mu + phi * (x[:, t - 1] - mu) + x[:, t] / np.sqrt(tau)
        return {"tau": tau, "phi": phi, "mu": mu, "x": x}, {"y": generator.normal(x, 0.5)}

    code = """tau[r] ~ dgamma(4, 2)  phi[r] ~ dnorm(0.5, 25)  mu[r] ~ dnorm(0, 1)  x[r, 1] ~ dnorm(0, 1)
        for (t in 2:14) { x[r, t] ~ dnorm(mu[r] + phi[r] * (x[r, t - 1] - mu[r]), tau[r]) }
        for (t in 1:14) { y[r, t] ~ dnorm(x[r, t], 4) }"""
    Calibration(code, simulate, BLOCK, replicates=300, thin=2).check("auto")


@pytest.mark.parametrize(
    "code",
    [
        WALK.replace("tau)", "tau) T(-20, )") + "for (t in 1:N) { y[t] ~ dnorm(x[t], 1) }",
        WALK.replace("tau)", "tau) T(-1.0E6, )") + "for (t in 1:N) { y[t] ~ dnorm(x[t], 1) }",
        WALK + "for (t in 1:N) { y[t] ~ dnorm(x[t], 1) T(-20, ) }",
        WALK + "for (t in 1:N) { y[t] ~ dnorm(0, exp(x[t])) }",
        WALK + "for (t in 1:N) { y[t] ~ dt(x[t], 1, 4) }",
        WALK + "for (t in 1:N) { y[t] ~ dnorm(x[t] * x[t], 1) }",
        WALK + "for (t in 2:N) { y[t] ~ dnorm(x[t] * x[t - 1], 1) }",
        WALK + "k ~ dcat(rep(1, N))  y[1] ~ dnorm(x[k], 1)",
        WALK + "for (t in 1:N) { z[t] ~ dbern(0.1)  y[t] ~ dnorm(x[t] + 3 * z[t], 1) }",
        WALK + "m[1] <- 0  for (t in 2:N) { m[t] <- m[t - 1] + x[t]  y[t] ~ dnorm(m[t], 1) }",
        WALK + "for (t in 1:N) { e[t] ~ dnorm(x[t], tau)  y[t] ~ dt(e[t], 1, 4) }",
        "mu ~ dnorm(0, 0.01)  for (t in 1:N) { x[t] ~ dnorm(mu, tau)  y[t] ~ dnorm(x[t], 1) }",
    ],
    ids=[
        "truncated",
        "far wall",
        "truncated child",
        "in a precision",
        "t child",
        "squared",
        "product",
        "subscript",
        "summed neighbour",
        "recursion",
        "centre of a funnel",
        "exchangeable",
    ],
)
@pytest.mark.filterwarnings("ignore:line 1. the model uses")
def test_it_declines(code):
    assert BLOCK not in plan_of(fit("tau ~ dgamma(2, 1) " + code, {"y": Y, "N": N}, "auto", n_chains=1))
