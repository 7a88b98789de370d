"""What version 0.2.0 saved opens whole, though coordinates between far bounds now have another origin."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from far_bounds_run import RUN, start

from pyjags_lite import load_model
from pyjags_lite.runs import saving

RELEASED = Path(__file__).with_name("far_bounds")
EXPECTED = json.loads((RELEASED / "expected.json").read_text())

pytestmark = pytest.mark.filterwarnings("ignore:Pareto k", "ignore:the model was saved by another version")


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "released")


def assert_whole(samples, as_released=True):
    """That version rounded b[1] to steps of 2e-6."""
    np.testing.assert_allclose(samples.predict(response="y", expected=True)["y"], samples["b"], atol=1e-5)
    if as_released:
        assert list(samples.draws.sum((0, 1))) == pytest.approx(EXPECTED["sums"])
        assert samples.loo(response="y").ic == pytest.approx(EXPECTED["loo"], rel=1e-4)


def test_pickled_samples():
    samples = pickle.loads((RELEASED / "samples.pickle").read_bytes())
    for one in pickle.loads(pickle.dumps(samples)), samples, pickle.loads(pickle.dumps(samples)):
        assert_whole(one)


def test_a_saved_model_goes_on(folder):
    assert_whole(load_model(folder / "model.pjl").sample(**RUN), as_released=False)


@pytest.mark.parametrize("run", ["finished", "unfinished"])
def test_a_checkpoint_is_converted_once(run, folder, monkeypatch):
    before = (folder / run / "parameters.npy").read_bytes()
    assert_whole(load_model(folder / run).partial_samples(), run == "finished")
    for version in "this", "this", "later":
        if version == "later":
            monkeypatch.setattr(saving, "code_fingerprint", lambda: "later")
        assert_whole(samples := start().sample(**RUN, checkpoint=folder / run), run == "finished")
        assert_whole(pickle.loads(pickle.dumps(samples)), run == "finished")
    assert samples.n_draws == 60 and (folder / run / "parameters.npy").read_bytes() == before


def test_what_is_saved_now_is_not_converted(tmp_path, monkeypatch):
    start().sample(**RUN, checkpoint=tmp_path)
    monkeypatch.setattr(saving, "code_fingerprint", lambda: "later")
    assert_whole(load_model(tmp_path).partial_samples(), as_released=False)
