import copy
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from run_models import MEAN, MODELS, PLANS, assert_same, make

from pyjags_lite import DataError, JagsError, JagsWarning, Model, jags_model, load_model
from pyjags_lite.formats import read_archive, write_archive


@pytest.mark.parametrize(("name", "samplers"), PLANS)
def test_a_loaded_model_continues_exactly(name, samplers, tmp_path):
    model = Model(*MODELS[name], n_chains=2, samplers=samplers, seed=3)
    model.sample(["deviance", "new"], 3)  # takes slots before the samplers do
    model.adapt(100)
    model.update(7)
    model.save(tmp_path / "m.pjl")
    loaded = load_model(tmp_path / "m.pjl")
    assert loaded.samplers().equals(model.samplers())
    for _ in range(2):
        assert_same(loaded.sample(None, 40), model.sample(None, 40))
        loaded.adapt(60)
        model.adapt(60)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copies_are_independent_and_need_no_seed(duplicate):
    model = make(seed=None)
    other = duplicate(model)
    assert_same(other.sample(None, 20), model.sample(None, 20))


@pytest.mark.parametrize("started", [False, True])
def test_a_model_can_be_saved_before_it_has_run(started):
    model = Model(*MODELS["rough"], n_chains=2)
    if started:
        model.initialize()
    assert_same(copy.copy(model).sample(None, 20), model.sample(None, 20))


def test_labels_travel_and_spare_columns_do_not(tmp_path):
    code = "model { for (j in 1:2) { b[j] ~ dnorm(0, 1) }  for (i in 1:3) { y[i] ~ dnorm(b[g[i]], 1) } } # name"
    frame = pd.DataFrame({"y": [1, 2, None], "g": pd.Categorical(list("uvu"), ["v", "u"]), "name": ["Ann", "Bo", "Cy"]})
    jags_model(code, frame, seed=1, n_adapt=0).save(tmp_path / "m.pjl")
    assert b"Ann" not in (tmp_path / "m.pjl").read_bytes()
    assert all(name.endswith((".json", ".npy")) for name in zipfile.ZipFile(tmp_path / "m.pjl").namelist())
    loaded = load_model(tmp_path / "m.pjl")
    assert loaded.sample("b", 5).monitors[0].labels == (("v", "u"),)
    np.testing.assert_equal(loaded.data(), {"y": [1, 2, np.nan], "g": [2, 1, 2]})


def test_the_data_block_is_not_drawn_anew_by_another_version(tmp_path):
    model = jags_model("data { for (i in 1:5) { y[i] ~ dnorm(3, 1) } }" + MEAN, seed=1, n_adapt=0)
    model.save(path := tmp_path / "m.pjl")
    header, arrays = read_archive(path, "model")
    header["entropy"] += 1  # as if the generator had changed
    header["chains"]["code"] = "other"
    write_archive(path, "model", header, arrays)
    with pytest.warns(JagsWarning, match="another version"):
        loaded = load_model(path)
    np.testing.assert_equal(loaded.data(), model.data())
    assert loaded.sample("mu", 4000)["mu"].mean() == pytest.approx(model.data()["y"].sum() / 5.01, abs=0.03)


def test_another_layout_restarts_from_the_named_values(tmp_path):
    model = make("rough", n_adapt=0)
    model.update(20)
    model.save(path := tmp_path / "m.pjl")
    header, arrays = read_archive(path, "model")
    header["chains"]["layout"] = "other"
    write_archive(path, "model", header, arrays)
    with pytest.warns(JagsWarning, match="another version"):
        loaded = load_model(path)
    assert loaded.iteration == 20
    for before, after in zip(model.state(), loaded.state(), strict=True):
        assert all(after[name] == pytest.approx(before[name]) for name in ("n", "q", "cut", "mu"))


def test_damaged_files_are_refused(tmp_path):
    model = make()
    model.save(path := tmp_path / "m.pjl")
    content, (header, arrays) = path.read_bytes(), read_archive(path, "model")
    middle = content.index(arrays["slots"].tobytes()) + 50
    for damaged in b"", content[:-100], content[:middle] + b"oops" + content[middle + 4 :]:
        path.write_bytes(damaged)
        with pytest.raises(DataError, match="damaged"):
            load_model(path)
    write_archive(path, "model", header, arrays | {"slots": arrays["slots"][:, 1:]})
    with pytest.raises(DataError, match="does not describe a model"):
        load_model(path)
    model.sample("mu", 5).save(path)
    with pytest.raises(DataError, match="samples file"):
        load_model(path)
    for wrong in tmp_path / "absent", tmp_path, None:
        with pytest.raises(JagsError):
            load_model(wrong)
