"""The scripts in examples/ and the gallery in models/ run, and give what they say."""

import runpy
from pathlib import Path

import matplotlib
import numpy as np
import pytest

from pyjags_lite import jags_model

matplotlib.use("Agg")
ROOT = Path(__file__).parents[1]
TRUTH = {
    "occupancy": {"intercept": 0.3, "slope": 1.2, "p": 0.4},
    "signal_detection": {"mean.sensitivity": 1.5, "sd.sensitivity": 0.5, "mean.bias": 0.2, "sd.bias": 0.3},
    "meta_analysis": {"pooled": -0.5, "tau": 0.3},
    "survival": {"shape": 1.4, "log.rate": -1.5, "log.hazard.ratio": -0.7},
}


def test_the_rjags_steps():
    samples = runpy.run_path(str(ROOT / "examples" / "ern_rjags_steps.py"))["samples"]
    assert samples.columns == ["beta0", "beta1", "sigma"]
    assert (samples.iterations[0], samples.iterations[-1]) == (11_001, 31_000)


def test_the_whole_report(tmp_path, capsys):
    report = runpy.run_path(str(ROOT / "examples" / "ern_report.py"))
    report["main"](tmp_path)
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("27.39", "8.368", "least_squares", "Bayes factor"))
    assert len(list(tmp_path.glob("*.png"))) == 4

    table = report["weight_of_the_prior"](tmp_path)
    np.testing.assert_allclose(table["exact_mean"], [46.652, 35.898, 52.131, 75.083, 96.501], atol=1e-3)
    np.testing.assert_allclose(table["exact_sd"], [7.071, 4.685, 8.018, 11.142, 13.416], atol=1e-3)
    for statistic in "mean", "sd":
        assert (abs(table[statistic] - table[f"exact_{statistic}"]) < 5 * table["mcse"]).all()


@pytest.mark.parametrize("name", TRUTH)
def test_a_gallery_model_recovers_its_parameters(name):
    model = jags_model(ROOT / "models" / f"{name}.bug", ROOT / "models" / f"{name}_synthetic.csv", seed=1)
    samples = model.sample(list(TRUTH[name]), 2000)
    assert samples.convergence()
    for parameter, row in samples.summary().iterrows():
        assert abs(row["mean"] - TRUTH[name][parameter]) < 4 * row["sd"]
    assert np.isfinite([samples.waic().ic, samples.dic(penalty="pV").ic]).all()
    assert np.isfinite(samples.predict(seed=1).draws).all()
