import multiprocessing
import os
import signal
import time

import numpy as np
import pytest
from run_models import assert_same, make

from pyjags_lite import DataError, JagsWarning, jags_model, load_model
from pyjags_lite.engine import chains
from pyjags_lite.runs import checkpoints, runner, saving

RUN = {"names": ["mu", "b", "new[1]"], "n_iter": 9000, "n_burnin": 500, "thin": 2}
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@pytest.fixture(scope="module")
def undisturbed():
    return make().sample(**RUN)


@pytest.fixture(autouse=True)
def short_chunks(monkeypatch):
    monkeypatch.setattr(chains, "_CHUNK_SECONDS", 0.002)


def cut_short(model, path, monkeypatch, error=KeyboardInterrupt):
    def stop(checkpoint):
        checkpoint.write()
        if checkpoint.recording.count > 20:
            raise error

    with monkeypatch.context() as patch, pytest.raises(error):
        patch.setattr(checkpoints.Checkpoint, "write_if_due", stop)
        model.sample(**RUN, checkpoint=path)


@forks
def test_a_run_killed_again_and_again_ends_with_the_same_draws(undisturbed, tmp_path):
    model, file = make(), tmp_path / "model.pjl"

    def written():
        return file.stat().st_mtime_ns if file.exists() else None

    for delay in np.random.default_rng(1).uniform(0, 0.01, 5):
        options, before = RUN | {"checkpoint": tmp_path, "checkpoint_seconds": 0}, written()
        child = multiprocessing.get_context("fork").Process(target=model.sample, kwargs=options)
        child.start()
        while written() == before and child.is_alive():
            time.sleep(0.001)
        time.sleep(delay)
        child.kill()
        child.join()
        assert child.exitcode in (0, -signal.SIGKILL)
    assert_same(model.sample(**RUN, checkpoint=tmp_path), undisturbed)
    assert not list(tmp_path.glob(".*"))


def test_the_same_model_resumes_after_ctrl_c_and_then_goes_on(undisturbed, tmp_path, monkeypatch):
    model, reference = make(), make()
    cut_short(model, tmp_path, monkeypatch)
    assert_same(load_model(tmp_path).partial_samples(), model.partial_samples())
    assert_same(model.sample(**RUN, checkpoint=tmp_path), undisturbed)
    reference.update(9500)
    assert_same(model.sample("mu", 5), reference.sample("mu", 5))


def test_a_script_with_no_seed_resumes_each_of_its_runs(tmp_path):
    def script():
        model = make(seed=None)
        return [model.sample("mu", 50, checkpoint=tmp_path / name) for name in "ab"]

    for first, second in zip(script(), script(), strict=True):
        assert_same(first, second)


@forks
def test_a_full_disk_leaves_the_last_checkpoint_whole(undisturbed, tmp_path, monkeypatch):
    import resource

    cut_short(model := make(), tmp_path, monkeypatch)
    before, limits = (tmp_path / "model.pjl").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        with pytest.raises(DataError, match="cannot write"):
            model.sample(**RUN, checkpoint=tmp_path, checkpoint_seconds=0)
        with pytest.raises(DataError, match="cannot write"):
            model.sample(**RUN, checkpoint=tmp_path / "new")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (tmp_path / "model.pjl").read_bytes() == before
    assert model.partial_samples().n_draws == (model.iteration - 600) // 2
    assert_same(make().sample(**RUN, checkpoint=tmp_path), undisturbed)


def test_another_version_keeps_the_draws_and_finishes_the_run(undisturbed, tmp_path, monkeypatch):
    cut_short(make(), tmp_path, monkeypatch)
    monkeypatch.setattr(saving, "code_fingerprint", lambda: "other")
    with pytest.warns(JagsWarning, match="another version"):
        samples = make().sample(**RUN, checkpoint=tmp_path)
    np.testing.assert_array_equal(samples.draws[:, :20], undisturbed.draws[:, :20])
    ours, theirs = samples.summary(), undisturbed.summary()
    assert (abs(ours["mean"] - theirs["mean"]) < 5 * np.hypot(ours["mcse"], theirs["mcse"])).all()
    assert_same(make().sample(**RUN, checkpoint=tmp_path), samples)
    ours, theirs = (one.predict(expected=True).draws[:, :5] for one in (samples, undisturbed))
    np.testing.assert_array_equal(ours, theirs)


def test_draws_too_large_for_memory_stay_on_disk(undisturbed, tmp_path, monkeypatch):
    for module in runner, checkpoints:
        monkeypatch.setattr(module, "memory_limit", lambda: 1000)
    samples = make().sample(**RUN, checkpoint=tmp_path)
    assert not samples.draws.flags.owndata and not samples.draws.flags.writeable
    assert_same(samples, undisturbed)
    np.testing.assert_array_equal(np.load(tmp_path / "draws.npy"), undisturbed.draws)
    with pytest.raises(DataError, match="GB free"):
        make().sample("b", 10**14, checkpoint=tmp_path / "huge")


def test_a_checkpoint_serves_only_its_own_run(tmp_path):
    model = make()
    model.sample("mu", 10, checkpoint=tmp_path)
    with pytest.raises(DataError, match="iterations 101 to 110, but the model is at 110"):
        model.sample("mu", 10, checkpoint=tmp_path)
    with pytest.raises(DataError, match="other seed and n_iter"):
        make(seed=2).sample("mu", 11, checkpoint=tmp_path)
    with pytest.raises(DataError, match="other model text and data"):
        make("rough").sample("mu", 10, checkpoint=tmp_path)
    with checkpoints.Checkpoint(tmp_path).claimed(), pytest.raises(DataError, match="another run is writing"):
        model.sample("mu", 10, checkpoint=tmp_path)


def test_other_files_are_not_overwritten(tmp_path):
    np.save(tmp_path / "draws.npy", [1, 2])
    for path in tmp_path, tmp_path / "draws.npy":
        with pytest.raises(DataError):
            make().sample("mu", 10, checkpoint=path)
    assert np.load(tmp_path / "draws.npy").tolist() == [1, 2]


@pytest.mark.parametrize("name", ["draws.npy", "parameters.npy", "model.pjl"])
def test_damage_is_found(name, tmp_path):
    make().sample("mu", 10, checkpoint=tmp_path)
    content = (tmp_path / name).read_bytes()
    for damaged in b"", content[:-40], content[:150] + b"oops" + content[154:]:
        (tmp_path / name).write_bytes(damaged)
        with pytest.raises(DataError, match=f"{name} is damaged"):
            load_model(tmp_path)


def test_a_model_with_no_parameters_has_checkpoints(tmp_path):
    runs = [jags_model("model { x ~ dnorm(0, 1) }").sample(checkpoint=tmp_path) for _ in range(2)]
    assert_same(*runs)
