"""Data as Python users hold them."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy import nan

from pyjags_lite.errors import DataError
from pyjags_lite.formats import as_values


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (None, nan),
        (True, 1),
        ([], []),
        (range(2), [0, 1]),
        ([[1, None], [True, pd.NA]], [[1, nan], [1, nan]]),
        (np.ma.array([1, 2], mask=[0, 1]), [1, nan]),
        ([np.ma.array([1, 2], mask=[0, 1])], [[1, nan]]),
        (np.asfortranarray([[1, 2], [3, 4]]), [[1, 2], [3, 4]]),
        (pd.Series([1, None], index=[9, 0], dtype="Int64"), [1, nan]),
        (pd.Series([[1, 2], [3, 4]]), [[1, 2], [3, 4]]),
        (pd.DataFrame({"a": [1, 2], "b": [True, False]}), [[1, 1], [2, 0]]),
        (xr.DataArray([[1, 2]]), [[1, 2]]),
    ],
)
def test_numbers(value, expected):
    np.testing.assert_array_equal(as_values({"x": value}).arrays["x"], np.array(expected, float), strict=True)


def test_labels_are_sorted_unless_their_order_is_given():
    frame = pd.DataFrame({"s": ["b", None, "a"], "c": pd.Categorical(["low", "high", None], ["low", "mid", "high"])})
    values = as_values(frame)
    np.testing.assert_equal(values.arrays, {"s": [2, nan, 1], "c": [1, 3, nan]})
    assert values.labels == {"s": ("a", "b"), "c": ("low", "mid", "high")}
    assert values.ordered == {"c"}


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ([[1, 2], [3]], "row 2 has 1"),
        (["1.5", "2", "oops"], "x[3] is 'oops'"),
        ([[1, "a"], [2, 3]], "x[1,2] is 'a'"),
        (["1.5", "2.5"], "not a number"),
        (pd.date_range("2020", periods=2), "dates"),
        ([1j], "complex"),
        (10**400, "too large"),
        ({1, 2}, "no index order"),
    ],
)
def test_an_unusable_item_spares_the_others(value, words):
    values = as_values({"x": value, "y": 1})
    assert list(values.arrays) == ["y"]
    assert words in values.unusable["x"]


def test_repeated_column_names():
    assert "two items named x" in as_values(pd.DataFrame([[1, 2]], columns=["x", "x"])).unusable["x"]


def test_arrays_are_copies():
    mine = np.zeros(2)
    assert not np.shares_memory(as_values({"x": mine}).arrays["x"], mine)


def test_containers():
    values = as_values({".RNG.name": "base::Super-Duper", ".RNG.seed": 1})
    assert values.rng == {".RNG.name": "base::Super-Duper", ".RNG.seed": 1}
    assert as_values(values) is values
    assert not as_values(None).arrays
    with pytest.raises(DataError, match="inits must be a mapping"):
        as_values([1, 2], "inits")
