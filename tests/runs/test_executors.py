import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from run_models import MEAN, MODELS, assert_same, make

from pyjags_lite import DataError, JagsError, JagsWarning, ModelError, fit_many, jags_model, load_model
from pyjags_lite.runs import remote, runner, saving

DATASETS = [{"y": [1, 2]}, {"y": [1, 2]}, {"y": [5, 6, 7]}]


def assert_runs_as_at_home(name, executor, **options):
    away, home = make(name, n_chains=3), make(name, n_chains=3)
    away.update(3, executor=executor)
    home.update(3)
    ours, theirs = away.sample(None, 310, 4, 3, executor=executor, **options), home.sample(None, 310, 4, 3)
    assert_same(ours, theirs)
    np.testing.assert_array_equal(ours.fit._kept, theirs.fit._kept)
    assert_same(away.sample(None, 5), home.sample(None, 5))


def assert_fits_as_at_home(executor):
    away, home = (fit_many(MEAN, DATASETS, n_iter=50, n_adapt=0, seed=1, executor=where) for where in (executor, None))
    for pair in zip(away, home, strict=True):
        assert_same(*pair)
    assert not np.array_equal(away[0].draws, away[1].draws)
    assert away[2].waic().ic == home[2].waic().ic


def test_legs_join_up_with_thinning_kept_parameters_and_checkpoints(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "MOST_KEPT", 45)
    monkeypatch.setattr(remote, "_MOST_GROWTH", 1)
    with ThreadPoolExecutor(2) as executor:
        assert_runs_as_at_home("mixture", executor, checkpoint=tmp_path, checkpoint_seconds=0)
    assert load_model(tmp_path).partial_samples().n_draws == 103


@pytest.mark.parametrize("method", [name for name in multiprocessing.get_all_start_methods() if name != "forkserver"])
def test_processes_make_the_same_draws(method):
    make(n_chains=4).update(2000)  # a forked child inherits a pool that has no threads
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as executor:
        assert_runs_as_at_home("hierarchy", executor)
        assert_fits_as_at_home(executor)
        # The worker has another history, and if it was spawned, other addresses and hashes.
        options = {"n_iter": 20, "n_adapt": 100, "seed": 1}
        for code, data in MODELS.values():
            assert_same(*[fit_many(code, [data], **options, executor=where)[0] for where in (executor, None)])


def test_dask_makes_the_same_draws_though_a_worker_is_killed(monkeypatch):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        victims, submit = list(client.run(os.getpid).values())[:1], client.submit
        submitted = []

        def submit_and_kill(*arguments, **options):
            submitted.append(submit(*arguments, **options))
            if len(submitted) == 6:  # the second leg is under way
                os.kill(victims.pop(), getattr(signal, "SIGKILL", signal.SIGTERM))
            return submitted[-1]

        monkeypatch.setattr(client, "submit", submit_and_kill)
        assert_runs_as_at_home("hierarchy", client)
        assert not victims
        assert_fits_as_at_home(client)


def test_errors_come_home_and_leave_the_model_whole(monkeypatch):
    model = jags_model("model { s ~ dnorm(0, 1)  x ~ dpois(s) }", n_adapt=0, seed=1)
    with ThreadPoolExecutor(1) as executor:
        with pytest.raises(ModelError, match="dpois"):
            model.sample("x", executor=executor)
        monkeypatch.setattr(saving, "code_fingerprint", lambda: os.urandom(8).hex())
        with pytest.raises(JagsError, match="same versions"):
            model.sample("s", executor=executor)
    assert model.sample("s", 1).iterations.tolist() == [1]


def test_one_bad_data_set_does_not_cost_the_others():
    code = "model { rate ~ dgamma(1, 1)  y ~ dpois(rate) }"
    with pytest.warns(JagsWarning, match=r"1 of 2 fits failed.*datasets\[0\]"):
        bad, good = fit_many(code, [{"y": -1}, {"y": 5}], seed=1, summarise=lambda samples: samples["rate"].mean())
    assert isinstance(bad, DataError) and good == pytest.approx(3, abs=0.15)
    with pytest.raises(DataError):
        fit_many(code, [{"y": -1}])
    with pytest.raises(JagsError, match="list of data sets"):
        fit_many(code, {"y": 5})
