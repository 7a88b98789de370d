"""Choosing columns by range and by label, and showing the labels."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

from pyjags_lite import JagsError, Samples, compare, plots, savage_dickey
from pyjags_lite.posterior import Monitor

HABITATS = ("forest", "wet, open", "2")


@pytest.fixture(scope="module")
def samples():
    monitors = [
        Monitor("a", "a", (3,), np.arange(3), (HABITATS,)),
        Monitor("b[2:3]", "b", (4,), np.array([1, 2])),
        Monitor("m", "m", (3, 2), np.array([0, 1, 2, 4, 5]), (HABITATS, None)),
        Monitor("s", "s", (), np.arange(1)),
    ]
    return Samples(np.random.default_rng(1).normal(size=(2, 500, 11)), monitors, np.arange(1, 501))


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("a[1:2]", ["a[1]", "a[2]"]),
        ("a[]", ["a[1]", "a[2]", "a[3]"]),
        ("a[forest]", ["a[1]"]),
        ("a['wet, open']", ["a[2]"]),
        ("a[2]", ["a[2]"]),
        ("a['2']", ["a[3]"]),
        ("b[1:2]", ["b[2]"]),
        ("m[, 2]", ["m[2,2]", "m[3,2]"]),
        ("m[3,]", ["m[3,1]", "m[3,2]"]),
        ("m[forest, 1]", ["m[1,1]"]),
    ],
)
def test_a_subset_gives_the_columns_that_are_held(samples, name, columns):
    assert name in samples and list(samples.summary(names=name).index) == columns


def test_a_range_keeps_its_axis_and_an_element_does_not(samples):
    assert samples["a[1:1]"].shape == samples["m[1,]"].shape == (2, 500, 1)
    assert (samples["a[forest]"] == dict(samples)["a"][..., 0]).all()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a[0]", "runs from 1 to 3"),
        ("a[bog]", "with the labels forest, wet, open, 2"),
        ("b[2:9]", "runs from 1 to 4"),
        ("b[1]", r"Of b, the draws hold b\[2\], b\[3\]"),
        ("m[1]", r"Of m, the draws hold m\[1,1\]"),
        ("s[1]", "Of s, the draws hold s"),
        ("A[1]", "Did you mean a"),
        (0, "0 is not a name"),
    ],
)
def test_a_name_without_columns_says_what_there_is(samples, name, message):
    assert name not in samples
    with pytest.raises(KeyError, match=message):
        samples[name]


def test_labels_are_shown_beside_codas_names(samples):
    assert samples.summary(names=["a[1]", "m[3,2]", "s"], labels=True)["label"].tolist() == ["forest", "2,2", ""]
    assert "label" not in samples.summary() and "label" not in samples.summary(names="s", labels=True)
    assert repr(samples).splitlines()[2].split()[:2] == ["a[1]", "forest"]
    plt.switch_backend("agg")
    assert [text.get_text() for text in plots.forest(samples, ["a[1]", "s"]).get_yticklabels()] == ["a[forest]", "s"]
    plt.close("all")


def test_a_narrow_interval_far_from_zero_is_shown_with_enough_digits(samples):
    _, _, _, low, high, *_ = repr(Samples.from_arrays({"x": 1e8 + samples["s"]})).splitlines()[2].split()
    assert float(high) - float(low) == pytest.approx(3.92, abs=0.4)


def test_draws_near_overflow_are_not_told_to_run_longer(samples):
    walk = np.exp(600 + samples["s"].cumsum(axis=1))
    assert "x are nearly infinite" in Samples.from_arrays({"x": walk}).convergence().message


@pytest.mark.parametrize(
    ("call", "cure"),
    [
        (lambda s: s.summary("a"), r"summary\(names='a'\)"),
        (lambda s: plots.density(s["a"]), "Samples, not ndarray"),
        (lambda s: plots.predictive_check(s.to_dataframe()), "Samples, not DataFrame"),
        (lambda s: plots.regression(None, "x"), "Samples, not NoneType"),
        (lambda s: savage_dickey(s["s"], "s"), "Samples, not ndarray"),
        (lambda s: plots.trace(s, "a", "s"), "one list"),
        (lambda s: compare(s, s), r"^compare\(\) needs"),
    ],
)
def test_arguments_in_the_wrong_place_get_the_right_call(samples, call, cure):
    with pytest.raises(JagsError, match=cure):
        call(samples)
