import numpy as np
import pytest

from pyjags_lite import formats
from pyjags_lite.errors import JagsError
from pyjags_lite.posterior import Monitor, Samples, load_samples, read_coda


@pytest.fixture
def samples():
    monitors = [
        Monitor("a", "a", (), np.array([0])),
        Monitor("m", "m", (2, 2), np.array([0, 2, 3]), (("ctrl", "drug"), None)),
        Monitor("one[1]", "one", (1,), np.array([0])),
    ]
    return Samples(np.random.default_rng(1).normal(size=(2, 6, 5)), monitors, np.arange(103, 119, 3))


def test_an_archive_keeps_everything(samples, tmp_path):
    samples.save(tmp_path / "draws.zip")
    loaded = load_samples(tmp_path / "draws.zip")
    assert loaded.to_dataframe().equals(samples.to_dataframe()) and (loaded.iterations == samples.iterations).all()
    assert loaded.monitors[1].labels == samples.monitors[1].labels


def test_an_archive_remembers_which_columns_are_continuous(tmp_path):
    monitors = [Monitor(name, name, (), np.array([0]), (), np.array([name == "rate"])) for name in ("count", "rate")]
    Samples(np.ones((2, 6, 2)), monitors, np.arange(6)).save(tmp_path / "draws.zip")
    assert "Not converged: rate never moved" in load_samples(tmp_path / "draws.zip").convergence().message


@pytest.mark.parametrize(("digits", "tolerance"), [(6, 1e-5), (17, 0)])
def test_coda_files_keep_names_shapes_and_iterations(samples, tmp_path, digits, tolerance):
    samples.to_coda(tmp_path / "new", digits)
    loaded = read_coda(tmp_path / "new")
    assert loaded.columns == samples.columns and (loaded.iterations == samples.iterations).all()
    np.testing.assert_allclose(loaded["m"], samples["m"], rtol=tolerance)


def test_coda_files_from_other_programs_keep_their_columns(tmp_path):
    names = ["b[3]", "sigma", "b[1]", "u[north]", "v[0]", "w", "w[1]", "w[1,2]"]
    formats.write_coda(tmp_path, names, np.arange(8.0).reshape(1, 1, 8), [1])
    loaded = read_coda(tmp_path)
    assert loaded.columns == names and loaded["u[north]"] == 3 and loaded["w[1]"] == 6
    np.testing.assert_array_equal(loaded["b"], [[[2, np.nan, 0]]])


def test_an_archive_without_draws_is_refused(tmp_path):
    formats.write_archive(tmp_path / "empty.zip", "samples", {}, {})
    with pytest.raises(JagsError, match="does not describe its draws"):
        load_samples(tmp_path / "empty.zip")
