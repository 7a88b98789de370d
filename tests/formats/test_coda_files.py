"""CODA's index and chain files."""

import numpy as np
import pytest
from numpy import inf, nan

from pyjags_lite.errors import DataError, JagsWarning
from pyjags_lite.formats import Trace, read_coda, write_coda, write_traces


def test_layout(tmp_path):
    write_coda(tmp_path, ["a", "b[1,2]"], np.array([[[1 / 3, -inf], [nan, 1e-8]]]), [10, 12])
    assert (tmp_path / "CODAindex.txt").read_text() == "a 1 2\nb[1,2] 3 4\n"
    assert (tmp_path / "CODAchain1.txt").read_text() == "10  0.333333\n12  NA\n10  -Inf\n12  1e-08\n"


def test_round_trip(tmp_path):
    names, draws = ["a", "b[New York]"], np.random.default_rng(1).normal(size=(3, 4, 2))
    draws[0, 0] = nan, inf
    write_coda(tmp_path / "new" / "run", names, draws, [2, 4, 6, 8], digits=17)
    for path in ("run", "runindex.txt"):
        np.testing.assert_equal(tuple(read_coda(tmp_path / "new" / path)), (names, draws, [2, 4, 6, 8]))


def test_columns_with_their_own_iterations(tmp_path):
    traces = [Trace("a", np.array([[1, 2]]), np.array([1, 2])), Trace("b", np.array([[3]]), np.array([2]))]
    write_traces(tmp_path / "CODA", traces)
    np.testing.assert_equal(read_coda(tmp_path).draws, [[[1, nan], [2, 3]]])
    write_traces(tmp_path / "CODA", traces[1:], pooled=True)
    assert (tmp_path / "CODAchain0.txt").read_text() == "2  3\n"


def test_a_chain_left_from_an_earlier_run(tmp_path):
    write_coda(tmp_path, ["a"], np.zeros((2, 1, 1)), [1])
    with pytest.warns(JagsWarning, match="CODAchain2.txt"):
        write_coda(tmp_path, ["a"], np.zeros((1, 1, 1)), [1])


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("CODAchain2.txt", "1 0\n", "cut short"),
        ("CODAchain2.txt", "1 0\n2 x\n", "line 2"),
        ("CODAchain2.txt", "1 0\n3 0\n", "different iteration numbers"),
        ("CODAindex.txt", "a 1\n", "line 1"),
    ],
)
def test_damage_is_named(tmp_path, name, text, words):
    write_coda(tmp_path, ["a"], np.zeros((2, 2, 1)), [1, 2])
    (tmp_path / name).write_text(text)
    with pytest.raises(DataError, match=words):
        read_coda(tmp_path)
