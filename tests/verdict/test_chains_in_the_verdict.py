"""Chains that are apart, relabelled or in other modes. Most are placed by hand, so that no move frees them."""

import pickle

import numpy as np
import pytest
from verdict_models import CUSP, NOISE, TWO_CLUSTERS, causes, model

from pyjags_lite import Samples, load_samples
from pyjags_lite.fitted import Fitted
from pyjags_lite.posterior import Mode, Survey
from pyjags_lite.posterior.sampling import Statistics
from pyjags_lite.runs.runner import Runner

SHAPE = 4, 1000


def noise(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=(*SHAPE, *shape))


def with_parameters(priors, row, y, parameters, monitored):
    """Samples whose parameters, which have no transforms, are given in the order of their names."""
    drawn = Samples.from_arrays(monitored)
    fit = Fitted(model(priors, row, y, n_adapt=0)._runner.compiled, np.dstack(parameters), drawn.iterations)
    return Samples(drawn.draws, drawn.monitors, drawn.iterations, fit)


def roots(centre, signs, names):
    """The node a is a square root of 25, and c has nothing to do with it."""
    values = {"a": 5 * np.c_[signs] + 0.01 * noise(), "c": noise(seed=2)}
    priors = (
        f"a ~ dnorm({centre}, 1)  c ~ dnorm(0, 1)",
        "y[i] ~ dnorm(ifelse(i == 1, a * a, c), ifelse(i == 1, 100, 1))",
    )
    return with_parameters(*priors, [25, 0], list(values.values()), {name: values[name] for name in names})


def test_a_chain_apart_is_named_with_its_log_density():
    verdict = roots(3, [1, 1, -1, 1], "ac").convergence()
    assert not verdict and causes(verdict) == ["chain_apart"]
    assert (
        "Chain 3 is apart from chains 1, 2 and 4, with a near -5 against 5, at a log density of -3" in verdict.message
    )
    assert "Chain 3 may be stuck in a minor mode. But height is not mass" in verdict.message
    assert "inits=model.state()[0] for chain 1 or model.state()[2] for chain 3" in verdict.message


def test_chains_apart_at_one_height_suggest_modes():
    assert "several modes: choose one" in roots(0, [1, -1, -1, 1], "a").convergence().message


def test_what_was_not_monitored_is_watched():
    verdict = roots(3, [1, 1, -1, 1], "c").convergence()
    assert not verdict and not verdict.failing and causes(verdict) == ["unmonitored", "chain_apart"]
    assert verdict.message.startswith("Not converged, although") and "R-hats of a (1." in verdict.message


def test_a_mirror_image_that_is_not_monitored_is_a_remark():
    verdict = roots(0, [1, 1, -1, 1], "c").convergence()
    assert verdict and "differ only in the sign of a" in verdict.message


def test_discrete_nodes_count_through_the_log_likelihood():
    z = np.c_[[0, 0, 0, 1]] + np.zeros(SHAPE)
    parts = "c ~ dnorm(0, 1)  z ~ dbern(0.5)", "y[i] ~ dnorm(ifelse(i == 1, 9 * z, c), 1)", [0, 0]
    verdict = with_parameters(*parts, [noise(), z], {"c": noise()}).convergence()
    assert not verdict and "the log likelihood (" in verdict.message and "Chain 4 is apart" in verdict.message


def test_the_largest_of_thousands_of_r_hats_is_no_alarm():
    y = np.random.default_rng(1).normal(size=3000)
    fit = model("mu ~ dnorm(0, 1)", "u[i] ~ dnorm(0, 1)  z[i] ~ dbern(0.001)  y[i] ~ dnorm(mu + u[i] + z[i], 1)", y)
    assert not fit.sample("mu", 100).convergence().findings


def swapped(centres):
    return np.array([centres, centres[::-1], centres, centres])[:, None] + 0.1 * noise(len(centres))


def test_label_switching_is_seen_in_plain_arrays():
    mu, labels = swapped([0, 8]), np.round(swapped([1, 2, 2]))
    for arrays in {"mu": mu, "z": labels}, {"one": mu[..., 0], "two": mu[..., 1]}:
        verdict = Samples.from_arrays(arrays).convergence()
        assert not verdict and causes(verdict) == ["label_switching"] and "More draws will not help" in verdict.message
    mu[1, :, 0] += 1
    assert causes(Samples.from_arrays({"mu": mu}).convergence()) == ["chain_apart"]


def test_label_switching_that_is_not_monitored_is_a_remark_unless_the_model_sorts():
    priors, mu = "for (k in 1:2) { mu[k] ~ dnorm(4, 0.01) }  c ~ dnorm(0, 1)", swapped([0, 8])
    z = np.array([[1, 2], [2, 1], [1, 2], [1, 2]])[:, None] + np.zeros((*SHAPE, 2))
    row = "z[i] ~ dcat(c(1, 1))  y[i] ~ dnorm(mu[z[i]] + c / 100, 100)"
    verdict = with_parameters(priors, row, [0, 8], [noise(seed=2), mu, z], {"c": noise(seed=2)}).convergence()
    assert verdict and causes(verdict) == ["label_switching"]
    parts = f"{priors}  ordered <- sort(mu)", "y[i] ~ dnorm(ordered[i] + c / 100, 100)", [0, 8]
    assert not with_parameters(*parts, [noise(seed=2), mu], {"c": noise(seed=2)}).convergence().findings


def test_sampling_until_gives_up_on_label_switching():
    priors = "for (k in 1:2) { mu[k] ~ dnorm(4, 0.01) }"
    inits = [{"mu": [0, 8], "z": 1 + (TWO_CLUSTERS > 4)}, {"mu": [8, 0], "z": 2 - (TWO_CLUSTERS > 4)}]
    row = "z[i] ~ dcat(c(1, 1))  y[i] ~ dnorm(mu[z[i]], 1)"
    fit = model(priors, row, TWO_CLUSTERS, inits=inits, samplers="gibbs", n_adapt=0)
    outcome = fit.sample_until("mu")
    assert not outcome and "Label switching" in repr(outcome) and fit.iteration == 1000


def test_sampling_until_tries_only_a_few_rounds_for_a_mode(monkeypatch):
    monkeypatch.setattr(Runner, "_survey", lambda *_: TWO_MODES)
    fit = model("mu ~ dnorm(0, 1)", "y[i] ~ dnorm(mu, 1)", NOISE, n_adapt=0)
    outcome = fit.sample_until()
    assert not outcome and "never visited" in repr(outcome) and fit.iteration <= 25_000


def recorded(survey=None, a=None, **statistics):
    drawn = Samples.from_arrays({"a": noise() if a is None else a})
    found = Statistics.of(**{"mode": np.zeros(SHAPE)} | statistics)
    return Samples(drawn.draws, drawn.monitors, drawn.iterations, statistics=found, survey=survey)


TWO_MODES = Survey((Mode(0.7, "a = 1"), Mode(0.29, "a = -1"), Mode(0.01, "a = 9")), "")


def visits(*shares):
    return np.random.default_rng(2).random(SHAPE) < np.c_[list(shares)]


@pytest.mark.parametrize(
    ("mode", "converged", "phrase"),
    [
        (visits(0, 0, 0, 0), False, "A mode with about 29% of the mass was never visited: a = -1. Sample for longer"),
        (visits(0.1, 0.1, 0.1, 0.9), False, "The chains visit the mode at a = 1 unequally"),
        (visits(0.3, 0.3, 0.3, 0.3), True, "The posterior has 2 modes, and the chains move between them"),
    ],
)
def test_modes(mode, converged, phrase, tmp_path):
    samples = recorded(TWO_MODES, noise() - 5 * visits(0.3, 0.3, 0.3, 0.3), mode=mode)
    samples.save(tmp_path / "draws")
    for copy in samples, load_samples(tmp_path / "draws"), pickle.loads(pickle.dumps(samples)):
        verdict = copy.convergence()
        assert copy.survey == TWO_MODES and bool(verdict) == converged
        assert causes(verdict) == ["modes"] and phrase in verdict.message


def test_modes_need_a_valley_between_them():
    mode = visits(0.3, 0.3, 0.3, 0.3)
    for a in noise(), noise() - mode, np.ones(SHAPE):
        assert not recorded(TWO_MODES, a, mode=mode).convergence().findings
    for a in noise(seed=3) - 5 * mode, np.exp(3 * noise(seed=3) - 20 * mode):
        assert causes(recorded(TWO_MODES, a, mode=mode).convergence()) == ["modes"]


def test_a_slight_mode_is_not_mentioned_but_a_symmetry_is():
    assert not recorded(Survey((Mode(0.99, "a = 1"), Mode(0.01, "a = 9")), "")).convergence().findings
    verdict = recorded(Survey((Mode(1, "a = 1"),), "mu, w")).convergence()
    assert verdict and "The values of mu, w can be exchanged" in verdict.message


@pytest.mark.parametrize(
    ("count", "expected", "converged"), [(2, [], True), (20, ["divergences"], True), (200, ["divergences"], False)]
)
def test_divergences_count_by_their_share(count, expected, converged):
    verdict = recorded(divergences=np.arange(4000).reshape(SHAPE) < count, n_steps=3).convergence()
    assert causes(verdict) == expected and bool(verdict) == converged


def test_divergences_are_placed(monkeypatch):
    monkeypatch.setattr("pyjags_lite.engine.dispersal.connect", lambda *_: False)  # hops would get round the cusp
    assert "paths diverged, mostly where s is small" in model(*CUSP).sample(n_iter=5000).convergence().message


@pytest.mark.parametrize("samplers", ["auto", "gibbs"])
@pytest.mark.parametrize(
    ("priors", "row"),
    [
        ("a ~ dflat()", "y[i] ~ dnorm(1, exp(a))"),
        ("a ~ dnorm(0, 1)", "y[i] ~ dnorm(0, 1)"),
        ("a ~ dpois(3)", "y[i] ~ dbin(0.5, a)"),
        ("a ~ dgamma(0.001, 0.001)  b ~ dgamma(0.001, 0.001)", "y[i] ~ dbern(ilogit(a - b))"),
    ],
)
def test_odd_models_and_short_runs_are_judged(priors, row, samplers):
    fit = model(priors, row, [1], samplers=samplers, n_chains=1)
    for n_iter in 1, 4, 30, 300:
        assert fit.sample("a", n_iter).convergence().message
