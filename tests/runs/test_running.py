import io
import os
import signal
import sys
import threading
import warnings

import numpy as np
import pytest
from run_models import MEAN, MODELS, PLANS, assert_same, make

from pyjags_lite import JagsError, JagsWarning, Model, ModelError, coda_samples, jags_model
from pyjags_lite.engine import chains, progress, threads
from pyjags_lite.native import jit
from pyjags_lite.runs import moments, runner


@pytest.mark.parametrize(("name", "samplers"), PLANS)
def test_draws_do_not_depend_on_monitors_thinning_or_cuts(name, samplers):
    whole = make(name, samplers).sample(["mu", "new"], 60)
    model = Model(*MODELS[name], n_chains=2, samplers=samplers, seed=1)
    model.samplers()
    model.adapt(100)
    for names, n_iter, thin in [
        (["mu", "new", "m", "deviance"], 9, 3),
        ("new[2:3]", 5, 1),
        (None, 11, 2),
        ("mu", 7, 7),
    ]:
        part = model.sample(names, n_iter, n_burnin=1, thin=thin)
        for column in set(part.columns) & set(whole.columns):
            np.testing.assert_array_equal(part[column], whole[column][:, part.iterations - 101])
        model.update(2)
        for chain, state in enumerate(model.state()):
            np.testing.assert_allclose(state["new"], whole["new"][chain, model.iteration - 101], rtol=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_draws_do_not_depend_on_the_cores(name, monkeypatch):
    monkeypatch.setattr(chains, "_SECONDS_WORTH_THREADS", 0)
    runs = []
    for cores in (1, 3):
        monkeypatch.setattr(threads, "cores", lambda cores=cores: cores)
        runs.append(make(name, n_chains=4).sample(None, 100))
    assert_same(*runs)


def test_seeds_and_chains_differ():
    draws = [make(seed=seed).sample("mu", 1).draws for seed in (1, 2, 2**64 + 1, None, None)]
    assert len(np.unique(draws)) == 10


def test_iterations_are_numbered_as_in_rjags():
    model = jags_model(MEAN, {"y": [1, 2]})
    model.update(7)
    model.update(0)
    assert coda_samples(model, "mu", 10, thin=4).iterations.tolist() == [1011, 1015]
    assert model.sample("mu", 2, n_burnin=5).iterations.tolist() == [1021, 1022]
    assert repr(model) == "<Model: 1 unobserved and 2 observed values; 4 chains, at iteration 1,022>"


@pytest.mark.parametrize("name", MODELS)
def test_the_state_is_accepted_as_inits(name):
    state = make(name).state()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        again = make(name, inits=state, n_adapt=0).state()
    for before, after in zip(state, again, strict=True):
        for variable in set(before) - {"new", "count", "w"}:
            np.testing.assert_allclose(after[variable], before[variable], rtol=1e-8)


def test_data_are_copies_with_the_data_blocks_results():
    model = Model("data { n <- length(y) }" + MEAN, {"y": [1, 2], "spare": 3})
    model.data()["y"][0] = 9
    assert {name: np.ravel(a).tolist() for name, a in model.data().items()} == {"y": [1, 2], "n": [2]}


@pytest.mark.parametrize("cores", [1, 2])
def test_ctrl_c_leaves_the_draws_so_far_and_a_model_that_goes_on(cores, monkeypatch):
    model, advance, calls = make(), chains.entry_point(chains.sweeps.advance, 3), iter(range(10**6))

    def interrupted(*arguments):
        if next(calls) == 2:  # between the two chains of the second chunk
            signal.raise_signal(signal.SIGINT)
            signal.raise_signal(signal.SIGINT)
        advance(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(threads, "cores", lambda: cores)
        patch.setattr(chains, "_SECONDS_WORTH_THREADS", 0)
        patch.setattr(chains, "entry_point", lambda *_: interrupted)
        model.sample(None, 10_000)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    partial, reference = model.partial_samples(), make()
    assert partial.n_draws == model.iteration - 100
    assert_same(partial, reference.sample(None, partial.n_draws))
    assert_same(model.sample(None, 10), reference.sample(None, 10))
    with pytest.raises(JagsError, match="no run was cut short"):
        model.partial_samples()


@pytest.mark.parametrize("call", ["update", "adapt"])
def test_a_real_signal_ends_an_endless_run(call):
    model = make()
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        getattr(model, call)(10**10)
    assert np.isfinite(model.sample("mu", 10).draws).all()


def test_ctrl_c_before_tuning_begins_leaves_chains_that_move(monkeypatch):
    model = make(n_adapt=0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(chains.Chains, "_jobs", lambda *_: signal.raise_signal(signal.SIGINT))
        model.adapt(100)
    assert_same(model.sample(None, 10), make(n_adapt=0).sample(None, 10))


def test_warnings_point_at_the_callers_line():
    with pytest.warns(JagsWarning) as caught:
        jags_model(*MODELS["rough"], inits={"n": 1, "typo": 0}, n_chains=1, n_adapt=0, seed=1)
    assert [warning.filename for warning in caught] == [__file__] * 2


def test_an_error_leaves_the_draws_so_far():
    model = jags_model("model { s ~ dnorm(3, 1)  x ~ dpois(s) }", n_adapt=0, seed=1)
    with pytest.raises(ModelError, match="dpois"):
        model.sample(["s", "x"], 100_000)
    partial = model.partial_samples()
    np.testing.assert_array_equal(np.isnan(partial["x"]), partial["s"] < 0)
    assert model.sample("s", 5000).iterations[0] == partial.iterations[-1] + 1


def test_short_calls_compile_nothing_and_start_no_threads(monkeypatch):
    model = make()

    def calls():
        model.update(1)
        model.sample(["mu", "new"], 1)
        model.state()

    calls()
    monkeypatch.setattr(jit.Compiler, "request", None)
    before = threading.active_count()
    for _ in range(50):
        calls()
    assert threading.active_count() <= before + threads.cores()


@pytest.mark.parametrize("watched", [False, True])
def test_the_progress_bar_needs_a_terminal(watched, monkeypatch):
    model, stream = make(), io.StringIO()
    stream.isatty = lambda: watched
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", -1)
    model.sample("mu", 100, n_burnin=20)
    assert ("sampling" in stream.getvalue() and "/120" in stream.getvalue()) == watched


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.sample("nu", n_burnin=5), "no such variable"),
        (lambda model: model.sample(1000), "names first"),
        (lambda model: model.sample("mu", 10**14, n_burnin=5), "moments"),
        (lambda model: model.sample("mu", 3, thin=4), "no draw"),
        (lambda model: model.sample("mu", checkpoint=True), "must be a path"),
        (lambda model: model.sample("mu", executor=4), "cannot run tasks"),
        (lambda model: model.sample_until(r_hat=0.5), "at least 1"),
        *[(lambda model, n=n: model.update(n), "whole number") for n in (-1, 1.5, np.nan, "9", True, 10**400)],
    ],
)
def test_bad_arguments_are_refused_before_any_work(call, message):
    model = jags_model(MEAN, {"y": [1, 2]}, n_adapt=0)
    with pytest.raises(JagsError, match=message):
        call(model)
    assert model.iteration == 0


def test_moments_are_those_of_the_draws(monkeypatch):
    monkeypatch.setattr(moments, "_BLOCK", 300)
    code = "model { for (i in 1:2) { for (j in i:3) { x[i, j] ~ dnorm(1e9 + j, i) } }  s ~ dexp(1) }"
    samples = jags_model(code, seed=1).sample(None, 500, thin=3)
    monkeypatch.setattr(runner, "memory_limit", lambda: 10_000)
    found = jags_model(code, seed=1).moments(None, 500, 3)
    assert found.n_draws == 166 and found.mean("s").shape == ()
    np.testing.assert_allclose(found.mean("x"), samples["x"].mean(axis=(0, 1)), rtol=1e-14)
    np.testing.assert_allclose(found.variance("x"), samples["x"].var(axis=(0, 1), ddof=1), rtol=1e-5)
    np.testing.assert_allclose(found.variance("s", by_chain=True), samples["s"].var(axis=1, ddof=1))
    np.testing.assert_allclose(found.summary()["r_hat"], 1, atol=0.03)
    assert list(found.summary().index) == samples.columns


def test_sampling_until_the_target_is_met():
    outcome, again = (make(samplers="gibbs").sample_until(["mu", "sd"], ess=3000) for _ in range(2))
    assert outcome and outcome.samples.summary()["ess_bulk"].min() >= 3000
    assert outcome.samples.iterations[0] > 1100 and "Converged" in repr(outcome)
    assert_same(outcome.samples, again.samples)


@pytest.mark.parametrize("seconds", [0, 0.3])
def test_sampling_until_the_time_is_up(seconds):
    code = "model { x ~ dnorm(0, 1)  y ~ dnorm(x^2, 1) }"
    model = jags_model(code, {"y": 1}, n_chains=2, n_adapt=0, seed=1)
    outcome = model.sample_until(ess=1e9, max_seconds=seconds)
    assert not outcome and not outcome.converged and outcome.samples.n_draws


def test_sampling_until_gives_up_on_constants():
    assert "cannot be judged" in repr(jags_model(MEAN, {"y": [1, 2]}).sample_until("y"))


@pytest.mark.parametrize(("inits", "count"), [(None, 4), ({"a": 1}, 4), (lambda: {}, 4), ([{}], 1), ([{}] * 3, 3)])
def test_a_list_of_inits_sets_the_number_of_chains_unless_that_is_given(inits, count):
    code = "model { a ~ dnorm(0, 1) }"
    assert jags_model(code, inits=inits, n_adapt=0, seed=1).n_chains == count
    if count != 4:
        with pytest.raises(JagsError, match="initial values for 4 chains"):
            jags_model(code, inits=inits, n_chains=4)
