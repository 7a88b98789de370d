import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats
from verdict_models import CUSP, NOISE, model

from pyjags_lite import load_samples
from pyjags_lite.native.memory import MODE
from pyjags_lite.runs import runner

SCALE = "mu ~ dnorm(0, 0.01)  s ~ dunif(0, 10)", "y[i] ~ dnorm(mu, 1 / s^2)"


@pytest.mark.parametrize("samplers", ["auto", "gibbs"])
def test_the_log_density_is_the_joint_one_on_the_unconstrained_scale(samplers):
    samples = model(*SCALE, NOISE, samplers=samplers).sample(n_iter=50)
    mu, s, found = samples["mu"], samples["s"], samples.to_arviz()["sample_stats"]
    exact = stats.norm.logpdf(NOISE, mu[..., None], s[..., None]).sum(axis=2) + stats.norm.logpdf(mu, 0, 10)
    np.testing.assert_allclose(found["lp"], exact + np.log(s / 10 * (1 - s / 10)))
    paths = {"diverging", "divergences", "n_steps", "step_size"} if samplers == "auto" else set()
    assert set(found) == {"lp", "mode"} | paths
    if paths:
        assert found["n_steps"].min() >= 1 and 0 < found["step_size"].min() < found["step_size"].max() < 2.1
        assert found["diverging"].dtype == bool and not found["diverging"].any()


def test_a_long_run_has_the_log_density_of_its_kept_draws(monkeypatch):
    monkeypatch.setattr(runner, "MOST_KEPT", 40)
    samples = model(*SCALE, NOISE).sample(n_iter=30)
    assert (np.isfinite(samples.sample_stats["lp"]) == (np.arange(30) % 3 == 2)).all()
    assert np.isfinite(samples.to_arviz(log_likelihood=True)["sample_stats"]["lp"]).all()


def test_statistics_do_not_depend_on_how_a_run_is_cut_or_where_it_runs(tmp_path):
    whole, cut = model(*CUSP).sample(n_iter=6000).sample_stats, model(*CUSP)
    assert whole["divergences"][:, 1000:].sum() > 10
    cut.update(1000)
    with ThreadPoolExecutor(1) as executor:
        thinned = cut.sample(n_iter=5000, thin=40, executor=executor, checkpoint=tmp_path).sample_stats
    np.testing.assert_array_equal(thinned["divergences"], whole["divergences"][:, 1000:].reshape(4, -1, 40).sum(axis=2))
    for name in "n_steps", "step_size":
        np.testing.assert_array_equal(thinned[name], whole[name][:, 1039::40])


def test_a_wall_with_gibbs_updates_beside_is_no_divergence():
    fit = model("a ~ dnorm(0, 1)  b ~ dnorm(0, 1)", "y[i] ~ dpois(a + b)", [0])
    assert fit._runner.chains.plan.gibbs and not fit.sample().sample_stats["diverging"].any()


@pytest.mark.parametrize("samplers", ["auto", "gibbs"])
def test_the_mode_is_read_from_the_state_and_saved_with_it(samplers):
    fit = model(*SCALE, NOISE, samplers=samplers)
    fit._runner.chains.states[1].values[MODE] = 2
    assert (pickle.loads(pickle.dumps(fit)).sample(n_iter=5).sample_stats["mode"].T == [0, 2, 0, 0]).all()


def test_files_and_pickles_keep_the_statistics_and_the_verdict(tmp_path):
    samples = model(*SCALE, 50 * NOISE).sample_until().samples
    samples.save(tmp_path / "draws")
    loaded = load_samples(tmp_path / "draws")
    loaded.save(tmp_path / "again")
    for copy in load_samples(tmp_path / "again"), *pickle.loads(pickle.dumps([samples, loaded])):
        np.testing.assert_equal(copy.sample_stats, samples.sample_stats)
        assert copy.convergence() == samples.convergence() and "pressed against" in repr(copy)
