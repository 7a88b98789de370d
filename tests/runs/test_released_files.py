"""What version 0.1.0 saved opens whole, however the model's coordinates are ordered now."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from released_run import RUN, described, fitted, start

from pyjags_lite import JagsError, JagsWarning, jags_model, load_model, load_samples
from pyjags_lite.engine import starts
from pyjags_lite.graph import charts, densities
from pyjags_lite.runs import inherited, saving
from pyjags_lite.symbolic import ops

RELEASED = Path(__file__).with_name("released")
EXPECTED = json.loads((RELEASED / "expected.json").read_text())

pytestmark = pytest.mark.filterwarnings("ignore:Pareto k", "ignore:the model was saved by another version")


def assert_as_released(figures, run="finished"):
    for name, value in figures.items():
        assert list(value) == pytest.approx(EXPECTED[run][name]), name


def become_a_version_with_another_order(monkeypatch):
    def add_first(builder, free, *start):
        add(builder, free, *start)
        builder.free.sort(key=lambda free: (free.limits is not None, -free.elements[0]))

    add = densities.DensityBuilder._add_free
    monkeypatch.setattr(densities.DensityBuilder, "_add_free", add_first)
    monkeypatch.setattr(saving, "code_fingerprint", lambda: "other")


@pytest.fixture(params=["this order", "another order"])
def folder(request, tmp_path, monkeypatch):
    if request.param == "another order":
        become_a_version_with_another_order(monkeypatch)
    return shutil.copytree(RELEASED, tmp_path / "released")


def test_saved_samples():
    samples = load_samples(RELEASED / "samples.zip")
    assert_as_released(described(samples))
    assert samples.monitors[0].labels == (("u", "v"),)


def test_pickled_samples():
    """This pickle does not record the order of its coordinates, so it fails if that changes."""
    samples = pickle.loads((RELEASED / "samples.pickle").read_bytes())
    for one in samples, pickle.loads(pickle.dumps(samples)):
        assert_as_released(described(one) | fitted(one))


@pytest.mark.parametrize("run", ["finished", "unfinished"])
def test_a_checkpoint_can_be_looked_at(run, folder):
    samples = load_model(folder / run).partial_samples()
    assert_as_released(described(samples) | fitted(samples), run)
    assert sorted(path.name for path in (folder / run).glob("*.npy")) == ["draws.npy", "kept.npy"]


def test_a_finished_run_returns_its_draws(folder):
    for _ in range(2):
        samples = start().sample(**RUN, checkpoint=folder / "finished")
        assert_as_released(described(samples) | fitted(samples))
        assert samples.loo().ic == pytest.approx(EXPECTED["loo"])


def test_an_unfinished_run_is_finished(folder):
    before = load_model(folder / "unfinished").partial_samples()
    for _ in range(2):
        samples = start().sample(**RUN, checkpoint=folder / "unfinished")
        assert samples.iterations.tolist() == EXPECTED["finished"]["iterations"]
        np.testing.assert_array_equal(samples.draws[:, : before.n_draws], before.draws)
        assert_as_released(fitted(samples, before.n_draws), "unfinished")
        mean = samples["b[2]"] + samples["gap"] * samples["z[2]"]
        np.testing.assert_allclose(samples.predict(expected=True)["y[2]"], mean)


def test_what_is_saved_now_outlives_the_order_of_coordinates(tmp_path, monkeypatch):
    samples = start().sample(**RUN, checkpoint=tmp_path)
    pickled, expected = pickle.dumps(samples), fitted(samples)
    become_a_version_with_another_order(monkeypatch)
    for later in pickle.loads(pickled), load_model(tmp_path).partial_samples():
        for name, value in fitted(later).items():
            np.testing.assert_allclose(value, expected[name])


def test_samples_of_a_written_out_model_can_be_pickled():
    lines = (f"b[{i}] ~ dnorm(0, 1)  y[{i}] ~ dnorm(b[{i}] + {i / 7}, 1)" for i in range(60, 0, -1))
    model = jags_model("\n".join(["model {", *lines, "}"]), {"y": np.arange(60)}, n_adapt=0, seed=1)
    samples = pickle.loads(pickle.dumps(model.sample("b", 5)))
    np.testing.assert_allclose(samples.predict(expected=True)["y"], samples["b"] + np.arange(1, 61) / 7)


def test_coordinates_of_another_meaning_are_not_used(folder, monkeypatch):
    def doubled(lower, upper):
        chart = charts.scalar_chart(lower, upper)
        return chart and charts.ScalarChart(
            lambda u: chart.value(2 * u),
            lambda u: chart.log_jacobian(2 * u) + ops.log(2),
            lambda x: chart.coordinate(x) / 2,
        )

    start().sample(**RUN, checkpoint=folder / "new")
    monkeypatch.setattr(densities, "scalar_chart", doubled)
    monkeypatch.setattr(saving, "code_fingerprint", lambda: "yet another")
    for run in "unfinished", "new":
        with pytest.warns(JagsWarning, match=r"no loo\(\)"):
            samples = start().sample(**RUN, checkpoint=folder / run)
        assert samples.n_draws == 60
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


def test_equal_coordinates_that_moved_are_not_guessed():
    point = np.array([[1, 1, 0.5, 0.7], [2, 2, 0.1, 0.3]])
    assert inherited._matching(point, point[:, [0, 1, 3, 2]]).tolist() == [0, 1, 3, 2]
    assert inherited._matching(point, point[:, [2, 3, 0, 1]]) is None
