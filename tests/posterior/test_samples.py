import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from conjugate_regression import ConjugateRegression, example_data
from scipy import signal

from pyjags_lite.errors import JagsError
from pyjags_lite.posterior import Monitor, Samples

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:pyjags_lite", "error::RuntimeWarning:numpy")


def autoregression(correlation, shape, seed=1):
    return signal.lfilter([1], [1, -correlation], np.random.default_rng(seed).normal(size=shape), axis=1)


def samples_of(*monitors):
    n_columns = sum(len(monitor.positions) for monitor in monitors)
    return Samples(np.random.default_rng(1).normal(size=(2, 5, n_columns)), monitors, np.arange(11, 16))


@pytest.mark.parametrize(
    ("text", "shape", "positions", "columns"),
    [
        ("m", (), [0], ["m"]),
        ("m", (1, 1), [0], ["m"]),
        ("m[1]", (1,), [0], ["m[1]"]),
        ("m", (1, 2), [0, 1], ["m[1,1]", "m[1,2]"]),
        ("m", (2, 2), [0, 1, 2, 3], ["m[1,1]", "m[2,1]", "m[1,2]", "m[2,2]"]),
        ("m", (2,), [1], ["m[2]"]),
        ("m[1,2:3]", (2, 3), [2, 4], ["m[1,2]", "m[1,3]"]),
    ],
)
def test_columns_have_codas_names(text, shape, positions, columns):
    assert samples_of(Monitor(text, "m", shape, np.array(positions))).columns == columns


def test_a_variable_keeps_its_shape_and_index_order():
    values = autoregression(0, (2, 5, 2, 3))
    samples = Samples.from_arrays({"m": values, "a": values[:, :, 0, 0]})
    np.testing.assert_array_equal(samples["m"], values)
    np.testing.assert_array_equal(samples["m[2, 1]"], values[:, :, 1, 0])
    assert samples["a"].shape == (2, 5) and list(samples) == ["a", "m"]
    assert np.shares_memory(samples["m"], samples.draws) and not samples["m"].flags.writeable


def test_subsets_merge_and_leave_nan_elsewhere():
    samples = samples_of(Monitor("b[2:3]", "b", (5,), np.array([1, 2])), Monitor("b[5]", "b", (5,), np.array([4])))
    np.testing.assert_array_equal(samples["b"][:, :, [1, 2, 4]], samples.draws)
    assert np.isnan(samples["b"][:, :, [0, 3]]).all() and samples["b[2:3]"].shape == (2, 5, 2)


def test_dataframe_shares_the_draws_and_is_ordered_by_chain():
    samples = samples_of(Monitor("b", "b", (2,), np.arange(2)))
    frame = samples.to_dataframe()
    assert np.shares_memory(frame.to_numpy(), samples.draws)
    assert frame.index.names == ["chain", "draw"] and frame.index[5] == (2, 1)
    assert frame.loc[(2, 3), "b[2]"] == samples.draws[1, 2, 1]
    frame["extra"] = 1
    assert list(samples.to_dataframe()) == ["b[1]", "b[2]"]
    if int(pd.__version__.split(".")[0]) >= 3:
        frame.iloc[0, 0] = 99
        assert samples.draws[0, 0, 0] != 99
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(samples)).to_dataframe(), samples.to_dataframe())


@pytest.mark.parametrize("n_draws", [30, 400, 1001])
def test_summary_agrees_with_arviz(n_draws):
    import arviz

    arrays = {f"r{i}": autoregression(r, (4, n_draws), i) for i, r in enumerate([-0.7, 0, 0.5, 0.9, 0.999])}
    arrays |= {
        "tied": arrays["r2"].round(),
        "apart": arrays["r1"] + np.arange(4)[:, None],
        "skew": np.exp(arrays["r3"]),
    }
    samples = Samples.from_arrays(arrays)
    data = samples.to_arviz()
    expected = {
        "mcse": arviz.mcse(data, method="mean"),
        "ess_bulk": arviz.ess(data, method="bulk"),
        "ess_tail": arviz.ess(data, method="tail", prob=(0.05, 0.95)),
        "r_hat": arviz.rhat(data),
    }
    for name, row in samples.summary().iterrows():
        for statistic, values in expected.items():
            assert row[statistic] == pytest.approx(float(values[name]), rel=1e-8), (name, statistic)
        assert (row["mean"], row["sd"]) == pytest.approx((arrays[name].mean(), arrays[name].std(ddof=1)))


def test_many_columns_give_the_same_rows_as_a_few():
    samples = Samples.from_arrays({"x": autoregression(0.3, (2, 500, 200))})
    few = samples.summary(names=["x[200]", "x[3]"])
    pd.testing.assert_frame_equal(few, samples.summary().loc[few.index])


@pytest.mark.parametrize("shape", [(1, 1), (3, 1), (1, 3), (1, 4), (2, 5), (1, 500), (2, 500)])
def test_awkward_columns_raise_no_warnings(shape):
    noise = autoregression(0, shape)
    infinite, missing = noise.copy(), np.stack([noise, noise], axis=2)
    infinite[0, 0], missing[0, 0, 0] = np.inf, np.nan
    samples = Samples.from_arrays({"c": np.full(shape, 0.1), "inf": infinite, "nan": missing, "huge": 1e300 * noise})
    with warnings.catch_warnings(action="error"):
        summary = samples.summary()
        assert repr(samples) and samples._repr_html_()
    assert list(summary.loc["c", ["mean", "hdi_low", "hdi_high"]]) == [0.1] * 3
    assert summary.loc["inf", "mean"] == np.inf and summary.loc[["c", "inf"], "r_hat"].isna().all()
    assert np.isfinite(summary.loc["nan[2]", "r_hat"]) == (shape[1] >= 4)


def test_verdict_names_the_worst_columns_and_the_cure():
    good, slow = autoregression(0, (4, 1000)), autoregression(0.9, (4, 1000))
    verdict = Samples.from_arrays({"good": good, "fixed": np.ones((4, 1000))}).convergence()
    assert verdict and "Constant, so not judged: fixed" in verdict.message
    verdict = Samples.from_arrays({"good": good, "slow": slow}).convergence()
    assert not verdict and verdict.failing == ("slow",) and "times as many iterations" in verdict.message
    verdict = Samples.from_arrays({"slow": slow, "stuck": 0 * good + np.arange(4)[:, None]}).convergence()
    assert verdict.failing == ("stuck", "slow") and "several modes" in verdict.message
    assert not Samples.from_arrays({"fixed": np.ones((4, 1000))}).convergence()


def test_reprs_are_short_and_escape_names():
    samples = Samples.from_arrays({"<i>": autoregression(0.9, (2, 50, 30))})
    assert "<i>" not in samples._repr_html_() and "&lt;i&gt;[1]" in samples._repr_html_()
    assert "10 more columns" in repr(samples) and len(repr(samples).splitlines()) < 30


def test_arviz_gets_coordinates_from_one_or_labels():
    posterior = samples_of(Monitor("m", "m", (2, 3), np.arange(6), (("a", "b"), None))).to_arviz().posterior
    assert list(posterior["m_dim_0"].values) == ["a", "b"] and list(posterior["m_dim_1"].values) == [1, 2, 3]


def test_arviz_gets_groups_that_share_their_draws():
    import arviz

    fit = ConjugateRegression(*example_data(), keep_every=2)
    data = fit.samples.to_arviz(log_likelihood=True, predictive=True, observed=True, seed=1)
    np.testing.assert_array_equal(data.posterior["tau"], fit.tau)
    np.testing.assert_array_equal(data.observed_data["y"], fit.y)
    assert data.posterior_predictive["y"].dims == data.log_likelihood["y"].dims
    theirs, ours = arviz.loo(data, pointwise=True), fit.samples.loo()
    assert -2 * (theirs.elpd if hasattr(theirs, "elpd") else theirs.elpd_loo) == pytest.approx(ours.ic, abs=0.02)
    assert np.median(abs(np.asarray(theirs.pareto_k) - ours.pareto_k)) < 0.03


def test_mistakes_say_what_to_do():
    samples = samples_of(Monitor("beta", "beta", (2,), np.arange(2)))
    with pytest.raises(JagsError, match="Did you mean beta"):
        samples["betta"]
    with pytest.raises(KeyError):
        samples[0]
    with pytest.raises(JagsError, match="prob is 95"):
        samples.summary(95)
    with pytest.raises(JagsError, match="do not fit 4 iterations"):
        Samples(samples.draws, samples.monitors, np.arange(4))
    for method in (
        samples.loo,
        samples.waic,
        samples.dic,
        samples.log_marginal_likelihood,
        samples.predict,
        samples.prior,
    ):
        with pytest.raises(JagsError, match="needs the model and its data"):
            method()


def test_import_leaves_the_heavy_libraries_alone():
    heavy = {"pandas", "arviz", "matplotlib", "xarray", "scipy.stats", "scipy.sparse", "scipy.special"}
    code = f"import sys, pyjags_lite.cli.main; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
