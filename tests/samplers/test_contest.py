"""Plans that challenge the gradient plan: each is kept where it pays, and one that loses leaves no trace."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from sampler_harness import Exact, between, fit, plan_of
from scipy import signal

from pyjags_lite import Model
from pyjags_lite.engine import contest
from pyjags_lite.engine.chains import Chains, Planning
from pyjags_lite.samplers.normal import normal_block

X, Y = np.array([-1.5, -0.5, 0, 0.5, 1.5]), np.array([0.2, 1.9, 1.1, 2.6, 2.4])
LINE = """a ~ dnorm(0, 1e-6)  b ~ dnorm(0, 1e-6)  tau ~ dgamma(0.001, 0.001)
for (i in 1:5) { y[i] ~ dnorm(a + b * x[i], tau) }"""
POPULATION = "s ~ dbeta(20, 20)  n ~ dpois(900)  m ~ dbin(s, n)  y ~ dnorm(n + m, 1 / 1600)"
WALK = """s ~ dunif(0, 3)  x[1] ~ dnorm(0, 0.1)  for (t in 2:N) { x[t] ~ dnorm(x[t - 1], pow(s, -2)) }
for (t in 1:N) { y[t] ~ dnorm(x[t], 1) }"""
SERIES = np.random.default_rng(1).normal(0, [[0.05], [1]], (2, 400))


@dataclass
class Challenge:
    code: str
    data: dict
    name: str  # a phrase of the finding
    sign: str  # and one of the plan, if it wins

    def fit(self):
        return fit(self.code, self.data, "auto")


WINNERS = {
    "counts": Challenge(POPULATION, {"y": 1400}, "large counts", "the counts are large enough"),
    "normal": Challenge(WALK, {"y": SERIES[0].cumsum() + SERIES[1], "N": 400}, "jointly normal", "in one block"),
    "alone": Challenge(LINE, {"x": X, "y": Y}, "conjugate draws alone", "conjugate normal"),
    "beside": Challenge("a ~ dnorm(0, 1)  b ~ dgamma(3, 2)  y ~ dunif(a, a + b)", {"y": 0.3}, "beside", "slice"),
}


@pytest.fixture(autouse=True)
def no_factorisation_is_cheap(monkeypatch):
    """So that a small series stands for a large seasonal model, whose factorisation must earn its place."""
    monkeypatch.setattr(normal_block, "_CHEAP", 0)


def findings(model):
    return "\n".join(model._runner.chains.findings)


def draws(model):
    return np.asarray(model.sample(n_iter=30).draws)


@pytest.mark.parametrize("case", WINNERS.values(), ids=WINNERS)
def test_a_winner_is_kept_and_a_copy_continues_exactly(case):
    model = case.fit()
    assert case.name in findings(model) and case.sign in plan_of(model)
    copy = pickle.loads(pickle.dumps(model))
    expected = draws(model)
    np.testing.assert_array_equal(draws(copy), expected)
    np.testing.assert_array_equal(draws(case.fit()), expected)


@pytest.mark.parametrize("case", WINNERS.values(), ids=WINNERS)
def test_a_loser_leaves_the_chains_as_if_it_had_not_been_tried(case, monkeypatch):
    monkeypatch.setattr(contest, "judge", lambda *_: (False, "lost"))
    model = case.fit()
    assert "lost" in findings(model) and case.sign not in plan_of(model)
    copy = pickle.loads(pickle.dumps(model))
    monkeypatch.setattr(contest, "OFFERS", [])
    expected = draws(case.fit())
    np.testing.assert_array_equal(draws(model), expected)
    np.testing.assert_array_equal(draws(copy), expected)


@pytest.mark.parametrize("case", WINNERS.values(), ids=WINNERS)
def test_an_interrupted_challenge_leaves_the_tuned_incumbent(case, monkeypatch):
    window, plans = Chains.run_window, []

    def interrupted(chains, *arguments):
        plans.append(chains.plan)
        found = window(chains, *arguments)
        if chains.plan is not plans[0]:
            raise KeyboardInterrupt
        return found

    model, unchallenged = (Model(f"model {{ {case.code} }}", case.data, 1, 1) for _ in range(2))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Chains, "run_window", interrupted)
        model.adapt(500)
    monkeypatch.setattr(contest, "OFFERS", [])
    monkeypatch.setattr("pyjags_lite.engine.dispersal.connect", lambda *_: False)  # which the interruption came before
    unchallenged.adapt(500)
    np.testing.assert_array_equal(draws(model), draws(unchallenged))


def test_an_interruption_before_any_tuning_leaves_chains_that_move(monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    model = Model(f"model {{ {LINE} }}", {"x": X, "y": Y}, 1, 1)
    monkeypatch.setattr(Chains, "run_window", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.adapt(500)
    assert model.sample("b", 200).column("b").std() > 0.1


@pytest.mark.parametrize(("shift", "outcome"), [(0, "kept"), (30, "dropped")])
def test_conjugate_draws_lose_where_coefficients_are_correlated_and_both_plans_are_exact(shift, outcome):
    squares = np.polyfit(X, Y, 1, full=True)[1][0]
    model = Exact(
        LINE,
        {"x": X + shift, "y": Y},
        {"tau": between(0, 40, 8000)},
        lambda tau: 0.501 * np.log(tau) - (0.001 + squares / 2) * tau,
    ).check("auto")
    assert outcome in findings(model)
    assert ("Hamiltonian" in plan_of(model)) == (outcome == "dropped")


def test_counts_lose_at_a_wall_that_only_paths_find():
    assert "dropped" in findings(fit("n ~ dpois(400)  y ~ dunif(0, n)", {"y": 420}, "auto", "slice"))


def test_a_factorisation_is_not_tried_where_the_data_untie_the_effects():
    assert not findings(fit(WALK, {"y": 50 * SERIES[0].cumsum() + SERIES[1], "N": 400}, "auto"))


def test_gibbs_updates_lose_beside_paths_that_mix(monkeypatch):
    monkeypatch.setattr(contest, "_STEPS_WORTH_GIBBS", 0)
    model = fit("for (i in 1:5) { u[i] ~ dnorm(0, 1)  y[i] ~ dpois(exp(u[i])) }", {"y": np.arange(5)}, "auto")
    assert "beside" in findings(model) and list(model._runner.chains.planned) == [Planning.GRADIENT]


def test_a_plan_that_mixes_cheaply_is_not_challenged():
    assert not findings(fit(LINE.replace("1:5", "1:200"), {"x": np.tile(X, 40), "y": np.tile(Y, 40)}, "auto"))


def test_conjugate_draws_are_not_tried_alone_in_a_funnel(monkeypatch):
    monkeypatch.setattr(contest, "_FEWEST_GRADIENTS", 1e-9)
    code = "tau ~ dgamma(1, 1)  for (i in 1:5) { u[i] ~ dnorm(0, tau)  y[i] ~ dnorm(u[i], 1) }"
    assert "alone" not in findings(fit(code, {"y": Y}, "auto", "rescaled"))


@pytest.mark.parametrize("correlation", [0, 0.8, 0.999])
def test_a_short_trial_tells_how_slow_a_chain_is_beside_one_that_mixes(correlation):
    """At 0.999 the trial covers a fraction of the posterior, so its own spread would flatter it."""
    noise = np.random.default_rng(1).normal(size=(2, 2, 90, 1))
    slow = signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise[1], axis=1)
    mixing, found = contest.sweeps_for_each_draw(np.exp(3 * np.array([noise[0], slow])))
    assert mixing < 2
    assert 1 / 3 < found * (1 - correlation) / (1 + correlation) < 3
