"""What version 0.2.0 saved opens whole, however the model's coordinates are ordered and measured now."""

import json
import pickle
import tarfile
from pathlib import Path

import numpy as np
import pytest
from released_runs import CASES, N_DRAWS, drawn, fitted, sample, start

from pyjags_lite import JagsError, JagsWarning, jags_model, load_model, load_samples
from pyjags_lite.engine import starts
from pyjags_lite.graph.density import densities, transforms
from pyjags_lite.runs import saving
from pyjags_lite.symbolic import ops

pytestmark = pytest.mark.filterwarnings("ignore:Pareto k", "ignore:the model was saved by another version")
every_case = pytest.mark.parametrize("name", CASES)


@pytest.fixture
def folder(name, tmp_path):
    with tarfile.open(Path(__file__).with_name("released") / f"{name}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def assert_figures(figures, expected):
    """Version 0.2.0 rounded a value between far bounds to steps of 2e-6."""
    for key, value in figures.items():
        if key in ("columns", "iterations"):
            assert list(value) == expected[key]
        else:
            np.testing.assert_allclose(value, expected[key], rtol=1e-6, atol=1e-4, err_msg=key)


def assert_whole(samples, name, expected):
    assert_figures(drawn(samples) | fitted(samples, name), expected["finished"])
    # The LOO of 0.2.0 conditioned on counts, and summed out only the lower level of a fork.
    loo = samples.loo(CASES[name].response, conditional=name == "abundance").ic
    assert np.isfinite(loo) if name == "circuit" else loo == pytest.approx(expected["loo"], rel=1e-4)


def become_a_version_with_another_order(monkeypatch):
    def add_first(builder, free, *start):
        add(builder, free, *start)
        builder.free.sort(key=lambda free: (free.limits is not None, -free.elements[0]))

    add = densities.DensityBuilder._add_free
    monkeypatch.setattr(densities.DensityBuilder, "_add_free", add_first)
    monkeypatch.setattr(saving, "code_fingerprint", lambda: "other")


@every_case
def test_old_draws_are_judged_without_sampler_statistics(folder):
    assert load_samples(folder / "samples.zip").sample_stats == {}
    for samples in (
        pickle.loads((folder / "samples.pickle").read_bytes()),
        load_model(folder / "finished").partial_samples(),
    ):
        assert list(samples.sample_stats) == ["lp"] and samples.convergence().message


@every_case
def test_saved_samples(folder, expected):
    assert_figures(drawn(load_samples(folder / "samples.zip")), expected["finished"])


@pytest.mark.parametrize("name", ["gibbs"])
def test_saved_samples_keep_their_labels(folder):
    assert load_samples(folder / "samples.zip").labels.count("v") == 1


@every_case
def test_pickled_samples(name, folder, expected):
    samples = pickle.loads((folder / "samples.pickle").read_bytes())
    assert_whole(samples, name, expected)
    assert_whole(pickle.loads(pickle.dumps(samples)), name, expected)


@every_case
def test_a_saved_or_pickled_model_goes_on(name, folder, expected):
    for model in load_model(folder / "model.pjl"), pickle.loads((folder / "model.pickle").read_bytes()):
        assert set(model.state()[0]) == set(expected["state"][0])
        samples = sample(model, name)
        assert samples.iterations[0] == expected["finished"]["iterations"][-1] + 12
        assert samples.columns == expected["finished"]["columns"]
        assert np.isfinite(fitted(samples, name)["log likelihood"]).all()


@every_case
def test_a_finished_checkpoint_returns_its_draws(name, folder, expected):
    assert_whole(load_model(folder / "finished").partial_samples(), name, expected)
    assert_whole(sample(start(name), name, folder / "finished"), name, expected)


@every_case
def test_an_unfinished_checkpoint_is_finished(name, folder, expected):
    before = load_model(folder / "unfinished").partial_samples()
    assert_figures(drawn(before) | fitted(before, name), expected["unfinished"])
    samples = sample(start(name), name, folder / "unfinished")
    assert samples.iterations.tolist() == expected["finished"]["iterations"]
    np.testing.assert_array_equal(samples.draws[:, : before.n_draws], before.draws)
    assert_figures(fitted(samples, name, before.n_draws), expected["unfinished"])
    assert np.isfinite(samples.loo(CASES[name].response).ic)


@pytest.mark.parametrize("name", ["far_bounds"])
@pytest.mark.parametrize("run", ["finished", "unfinished", "saved now"])
def test_a_checkpoint_is_converted_once_at_most(name, run, folder, monkeypatch):
    if run == "saved now":
        sample(start(name), name, folder / run)
    before = (folder / run / "parameters.npy").read_bytes()
    for version in "this", "this", "later":
        if version == "later":
            monkeypatch.setattr(saving, "code_fingerprint", lambda: "later")
        samples = pickle.loads(pickle.dumps(sample(start(name), name, folder / run)))
        np.testing.assert_allclose(samples.predict(response="y", expected=True)["y"], samples["b"], atol=1e-5)
    assert (folder / run / "parameters.npy").read_bytes() == before


@pytest.mark.parametrize("name", ["gibbs"])
def test_files_outlive_the_order_of_coordinates(name, folder, expected, monkeypatch):
    samples = sample(start(name), name, folder / "new")
    pickled, figures = pickle.dumps(samples), fitted(samples, name)
    become_a_version_with_another_order(monkeypatch)
    for later in pickle.loads(pickled), load_model(folder / "new").partial_samples():
        assert_figures(fitted(later, name), figures)
    assert_whole(pickle.loads((folder / "samples.pickle").read_bytes()), name, expected)
    assert_whole(load_model(folder / "finished").partial_samples(), name, expected)


def test_samples_of_a_written_out_model_can_be_pickled():
    lines = (f"b[{i}] ~ dnorm(0, 1)  y[{i}] ~ dnorm(b[{i}] + {i / 7}, 1)" for i in range(60, 0, -1))
    model = jags_model("\n".join(["model {", *lines, "}"]), {"y": np.arange(60)}, n_adapt=0, seed=1)
    samples = pickle.loads(pickle.dumps(model.sample("b", 5)))
    np.testing.assert_allclose(samples.predict(expected=True)["y"], samples["b"] + np.arange(1, 61) / 7)


@pytest.mark.parametrize("name", ["gibbs"])
def test_coordinates_of_another_meaning_are_not_used(name, folder, monkeypatch):
    def doubled(lower, upper):
        transform = transforms.scalar_transform(lower, upper)
        return transform and transforms.ScalarTransform(
            lambda u: transform.value(2 * u),
            lambda u: transform.log_jacobian(2 * u) + ops.log(2),
            lambda x: transform.coordinate(x) / 2,
        )

    sample(start(name), name, folder / "new")
    monkeypatch.setattr(densities, "scalar_transform", doubled)
    monkeypatch.setattr(saving, "code_fingerprint", lambda: "yet another")
    for run in "unfinished", "new":
        with pytest.warns(JagsWarning, match=r"no loo\(\)"):
            samples = sample(start(name), name, folder / run)
        assert samples.n_draws == N_DRAWS
        with pytest.raises(JagsError, match="needs the model"):
            samples.loo()


def test_a_saved_model_that_is_now_refused_still_opens(tmp_path, monkeypatch):
    code = "model { a ~ dnorm(0, 1)  b ~ dnorm(0, 1)  one ~ dbern(a == b) }"
    with monkeypatch.context() as earlier:
        earlier.setattr(starts, "refuse_equalities", lambda *_: None)
        earlier.setattr(saving, "code_fingerprint", lambda: "earlier")
        model = jags_model(code, {"one": 1}, {"a": 1, "b": 1}, n_chains=1, n_adapt=0, seed=1)
        draws = model.sample("a", 5, checkpoint=tmp_path).draws
    with pytest.warns(JagsWarning, match="no sampler can move a, b"):
        np.testing.assert_array_equal(load_model(tmp_path).partial_samples().draws, draws)
