"""The golden figures were computed from the same files by coda 0.19-4 and HDInterval 0.2.4."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pyjags_lite.errors import JagsError
from pyjags_lite.posterior import Samples, coda, read_coda

EXAMPLE = Path(__file__).parent / "coda_example"
EXPECTED = json.loads((EXAMPLE / "expected.json").read_text())


@pytest.fixture(scope="module")
def samples():
    return read_coda(EXAMPLE)


def assert_matches(table, by_column):
    pd.testing.assert_frame_equal(table.T, pd.DataFrame(by_column), check_dtype=False, check_names=False, rtol=1e-8)


def test_summary(samples):
    assert_matches(coda.summary(samples), EXPECTED["summary"])


def test_effective_size(samples):
    assert coda.effective_size(samples).to_dict() == pytest.approx(EXPECTED["effectiveSize"], rel=1e-8)


@pytest.mark.parametrize(("key", "autoburnin"), [("gelman.diag", True), ("gelman.diag.no.autoburnin", False)])
def test_gelman_diag(samples, key, autoburnin):
    result = coda.gelman_diag(samples, autoburnin=autoburnin)
    assert_matches(result.psrf, EXPECTED[key]["psrf"])
    assert result.mpsrf == pytest.approx(EXPECTED[key]["mpsrf"], rel=1e-8)


def test_geweke_diag(samples):
    for chain, expected in enumerate(EXPECTED["geweke.diag"], start=1):
        assert coda.geweke_diag(samples)[chain].to_dict() == pytest.approx(expected, rel=1e-8)


def test_autocorr_diag(samples):
    assert_matches(coda.autocorr_diag(samples).T, EXPECTED["autocorr.diag"])


@pytest.mark.parametrize(("key", "prob"), [("HPDinterval", 0.95), ("HPDinterval.prob.0.8", 0.8)])
def test_hpd_interval(samples, key, prob):
    for chain, expected in enumerate(EXPECTED[key], start=1):
        assert_matches(coda.hpd_interval(samples, prob).loc[chain], expected)


def test_our_summary_has_the_pooled_hdi(samples):
    assert_matches(samples.summary()[["hdi_low", "hdi_high"]].set_axis(["lower", "upper"], axis=1), EXPECTED["hdi"])


@pytest.mark.filterwarnings("error")
def test_a_constant_column(samples):
    flat = Samples.from_arrays({"c": np.full((2, 500), 0.1), "sigma": samples["sigma"]})
    assert coda.effective_size(flat)["c"] == 0 == coda.summary(flat).loc["c", "Time-series SE"]
    assert coda.gelman_diag(flat, multivariate=False).psrf.loc["c"].isna().all()
    assert coda.autocorr_diag(flat)["c"].isna().all()
    with pytest.raises(JagsError, match="multivariate=False"):
        coda.gelman_diag(flat)


def test_too_little_to_work_with(samples):
    with pytest.raises(JagsError, match="only one"):
        coda.gelman_diag(Samples.from_arrays({"sigma": samples["sigma"][:1]}))
    with pytest.raises(JagsError, match="Raise n_iter"):
        coda.summary(Samples.from_arrays({"sigma": samples["sigma"][:, :1]}))
    with pytest.raises(JagsError, match="overlap"):
        coda.geweke_diag(samples, 0.6, 0.6)
