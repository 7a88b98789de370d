"""Files of data and initial values, as R, WinBUGS and spreadsheets save them."""

import contextlib
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from numpy import inf, nan

from pyjags_lite.errors import DataError, JagsWarning
from pyjags_lite.formats import as_values, read_data, read_value_sets, read_values, table, write_dump
from pyjags_lite.formats.rsyntax import parse_numbers

BY_COLUMNS = [[1, 3, 5], [2, 4, 6]]
BY_ROWS = [[1, 2, 3], [4, 5, 6]]
seeded = settings(derandomize=True, max_examples=200, deadline=None)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    directory = tmp_path_factory.mktemp("files")

    def save(text, name="data.txt", encoding="utf-8"):
        (directory / name).write_bytes(text.encode(encoding))
        return directory / name

    return save


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("`x` <-\nstructure(c(1,2,3,4,5,6), .Dim = c(2L,3L))", BY_COLUMNS),
        ('"x" <- structure(.Data = c(1,2,3,4,5,6), .Dim = as.integer(c(2, 3)))', BY_COLUMNS),
        ('x <- structure(1:6, dim = 2:3, dimnames = list(c("a", "b"), NULL))', BY_COLUMNS),
        ("list(x = structure(1:6, dim = 2:3))", BY_COLUMNS),
        ("list(x = structure(.Data = c(1,2,3,4,5,6), .Dim = c(2, 3)))", BY_ROWS),
        ("Data\nlist(x = structure(c(1,2,3,4,5,6), .Dim = c(2, 3)),)", BY_ROWS),
        ("x <- matrix(1:6, 2, byrow = TRUE)", BY_ROWS),
        ("x <- array(NA, c(1, 2))", [[nan, nan]]),
        ("x[,1] x[,2] x[,3]\n1 2 3\n4 5\n6\nEND\n", BY_ROWS),
        ('{"x": [[1, 2, 3], [4, 5, 6]]}', BY_ROWS),
        ('{"x": [null, "NA", "-Inf", true]}', [nan, nan, -inf, 1]),
        ('[{"x": 1}, {}]', [1, nan]),
        ("x = 1; x <- c(5L, -5., .5, 1e5, NA, NA_real_, -Inf, TRUE)", [5, -5, 0.5, 1e5, nan, nan, -inf, 1]),
        ("x <- c(a = 1, # one\n 3:2, rep(0, 2)) /* end */", [1, 3, 2, 0, 0]),
        ("x <- numeric(0)", []),
        ('structure(list(x = 1:2), class = "data.frame", row.names = c(NA, -2L))', [1, 2]),
    ],
)
def test_arrays(saved, text, expected):
    np.testing.assert_array_equal(as_values(saved(text)).arrays["x"], np.array(expected, float), strict=True)


def test_factors_keep_their_order(saved):
    path = saved('f <- structure(c(2L, NA), levels = c("b", "a"), class = "factor")')
    for values in (read_values(path), as_values(read_data(path))):
        np.testing.assert_equal(values.arrays["f"], [2, nan])
        assert (values.labels, values.ordered) == ({"f": ("b", "a")}, {"f"})


def test_a_list_and_a_table_in_one_file(saved):
    np.testing.assert_equal(read_data(saved("list(n = 2)\ny[]\n1\nNA\nEND")), {"n": 2, "y": [1, nan]})


@pytest.mark.parametrize("text", ["list(a = 1)\nlist(a = 2)", '[{"a": 1}, {"a": 2}]'])
def test_a_set_for_each_chain(saved, text):
    assert [values.arrays["a"] for values in read_value_sets(saved(text))] == [1, 2]


@pytest.mark.parametrize(
    "text",
    [
        "g,y\na,1.5\nb,NA\nb,-2",
        "\ufeffg,y\r\na,1.5\r\nb,\r\n\r\nb,-2\r\n,\r\n",
        "g;y\na;1,5\nb;\nb;-2\n",
        "sep=;\ng;y;\na;1,5;\nb;;\nb;-2;\n",
        "g\ty\na\t1.5\nb\t\nb\t-2\n",
        '"","g","y"\n"1","a",1.5\n"2","b",NA\n"3","b",-2\n',
        '"g" "y"\n"1" "a" 1.5\n"2" "b" NA\n"3" "b" -2\n',
        "Trial results,\n,\n g , y \na, 1.5\nb,\nb,\N{MINUS SIGN}2\n",
        "Trial one, first wave\ng,y\na,1.5\nb,\nb,-2\n",
        "Exported,2024\n\ng,y\na,1.5\nb,\nb,-2\n",
    ],
)
@pytest.mark.parametrize("name", ["data.txt", "data.csv"])
def test_untidy_tables_read_like_clean_ones(saved, text, name):
    data = read_data(saved(text, name))
    assert list(data) == ["g", "y"]
    np.testing.assert_equal([list(data["g"]), data["y"]], [["a", "b", "b"], [1.5, nan, -2]])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("g,y\na,1\nb,lost\nc,3", "line 3, column y is 'lost'"),
        ("g,y\na,1\nb\nc,3", "line 3: the row that starts 'b' has 1 cells"),
        ("g,y\na,1\nb,2\nTotal,3", "line 4: the last row"),
        ("1,2\n3,4", "expected the columns' names"),
        ("y\n1\n\n2", "line 3: in a file of one column"),
        ("y\n1,5\n2,5", "decimal commas"),
        ('g,y\na,"1,200"\nb,15', "decimals or thousands"),
        ("g;y\na;1.200\nb;15", "decimals or thousands"),
        ('g,y\na,1\nb,"2\nc,3\n', "line 3: a quote is never closed"),
        ("x <- c(1,\n2 3)", "line 2: '2 3' is not a number"),
        ("x <- c(1, , 3)", "'' is not a number"),
        ("x <- c(1, 2", "ends in the middle"),
        ("x <- structure(1:5, dim = 2:3)", "5 values, but dimensions 2 x 3 need 6"),
        ("list(x = structure(1:6, .Dim = 2:3))", "by rows, as in WinBUGS, or by columns"),
        ("d <- list(x = structure(.Data = 1:6, .Dim = c(2, 3)))", "by rows, as in WinBUGS, or by columns"),
        ("x <- runif(3)", "never run"),
        ("x <- 1:1e12", "more than 100,000,000"),
        ("x <- " + "c(" * 2000 + ")" * 2000, "nested too deeply"),
        ("x[] y[]\n1 2\n3\n4 5\nEND", "line 4"),
        ('{"x": 1,\n}', "not valid JSON"),
        ('{"x": 1, "x": 2}', "two items named x"),
    ],
    ids=lambda text: text[:30],
)
def test_faults_are_named(saved, text, words):
    with pytest.raises(DataError, match=re.escape(words)) as caught:
        read_data(saved(text))
    assert caught.value.line is None


def test_other_encodings(saved):
    values = read_values(saved("town,y\nKöln,1\nBonn,2", encoding="cp1252"))
    assert list(values.arrays) == ["y"]
    assert "UTF-8" in values.unusable["town"]
    with pytest.raises(DataError, match="UTF-16"):
        read_values(saved("y\n1", encoding="utf-16"))


def test_absent_and_empty_files(saved, tmp_path):
    with pytest.raises(DataError, match="cannot read .*absent.csv"):
        read_values(tmp_path / "absent.csv")
    with pytest.warns(JagsWarning, match="is empty"):
        assert read_data(saved("\n")) == {}


@seeded
@given(npst.arrays(np.float64, npst.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3)))
def test_a_dump_round_trips_exactly(saved, array):
    path = saved("")
    rng = {".RNG.name": "base::Mersenne-Twister", ".RNG.state": [1, -(2**31)]}
    write_dump(path, {"x.y": array, **rng})
    values = read_values(path)
    np.testing.assert_array_equal(values.arrays["x.y"], array, strict=True)
    assert values.rng == rng


def test_bulk_conversion_rounds_as_python_does():
    numbers = np.random.default_rng(1).standard_normal(20_000).tolist()
    cells = [f"{number:.{digits}g}" for number in numbers for digits in (15, 16, 17)] + ["1e999", "1e-9999", "5e-324"]
    assert parse_numbers(", ".join(cells)).tolist() == [float(cell) for cell in cells]


@seeded
@given(st.text("12.e-, \n", max_size=8))
def test_bulk_conversion_accepts_only_what_python_does(text):
    try:
        numbers = parse_numbers(text).tolist()
    except ValueError:
        return
    assert numbers == [float(cell) for cell in text.split(",")]


PIECES = (
    'x y 1 0 2.5 1,200 NA Inf c( list( structure( matrix( rep( dim= .Dim= levels= ) ) , , ; : " x[] y[,1] END { } #'
)


@settings(seeded, max_examples=600)
@given(
    st.sampled_from(["", "x <- ", "list(x = ", "x,y\n", "x[] y[]\n", '{"x": ']),
    st.lists(st.sampled_from([*PIECES.split(), " ", "\n", "\n", "\t"]) | st.text(max_size=1), max_size=12),
)
@pytest.mark.filterwarnings("ignore::pyjags_lite.errors.JagsWarning")
def test_any_file_is_read_or_is_a_data_error(saved, start, pieces):
    try:
        read_data(saved(start + "".join(pieces)))
    except DataError:
        pass


@pytest.mark.parametrize("last", ["NA", ""], ids=["read by NumPy", "read by cells"])
def test_a_table_longer_than_the_rows_that_show_its_layout(last, tmp_path):
    x, path = np.random.default_rng(1).normal(size=300), tmp_path / "long.csv"
    rows = "".join(f'"{row}",{value!r},1\n' for row, value in enumerate(x.tolist(), 1))
    path.write_text(f'A title\n"","x","NAME"\n{rows}"301",0,{last}\n')
    np.testing.assert_equal(read_data(path), {"x": [*x, 0], "NAME": [1] * 300 + [np.nan]})
    path.write_text(f"{path.read_text()}302,0\n")
    with pytest.raises(DataError, match="line 304"):
        read_data(path)


LIST, TABLE = "list(n = 2)\n", "y[] # a note\n1\nNA\nEND\n"


@pytest.mark.parametrize("text", [TABLE + LIST, f"Data\n{TABLE}\n# sizes\n  {LIST}", f"Data\n{LIST}{TABLE}"])
def test_a_list_may_be_above_or_below_a_table(saved, text):
    np.testing.assert_equal(read_data(saved(text)), {"n": 2, "y": [1, nan]})


def test_each_list_keeps_the_table_below_it(saved):
    sets = read_value_sets(saved(LIST + TABLE + LIST + TABLE.replace("NA", "5")))
    np.testing.assert_equal([values.arrays for values in sets], [{"n": 2, "y": [1, nan]}, {"n": 2, "y": [1, 5]}])


@pytest.mark.parametrize(
    ("text", "message"),
    [(TABLE + "list(n = 2 3)", "line 5"), (f"{TABLE}Inits\n{LIST}", "after END"), (LIST + TABLE + LIST, "2 lists")],
)
def test_faults_below_a_table(saved, text, message):
    with pytest.raises(DataError, match=message):
        read_data(saved(text))


def test_several_files_are_joined_and_a_clash_names_both(saved):
    values = as_values([saved(LIST, "list.txt"), saved(TABLE, "table.txt"), saved("y,n\n3,2", "more.csv"), {"k": 1}])
    assert list(values.arrays) == ["k"]
    assert re.match(r"y in .*table.txt and y in .*more.csv both give y", values.unusable["y"])
    np.testing.assert_equal(as_values([saved(LIST), saved(LIST + TABLE, "both.txt")]).arrays, {"n": 2, "y": [1, nan]})


NUMBERS = st.sampled_from(["1", "2.5", "1.200", "", "NA", " 3", '"4"'])
WORDS = st.sampled_from(["a", "b ", "NATO", "", "NA", '"c"', "TRUE"])
ODD = st.sampled_from(
    ['"1,5"', '"a,,b"', ' "a"', "# b", "Total", "Note: c", '"', "1_2", "#N/A", "\ufffd", "\n", " ", "7"]
)


@seeded
@given(st.lists(st.tuples(WORDS | NUMBERS, NUMBERS, WORDS).map(list), min_size=1, max_size=4), ODD, st.integers(0, 14))
def test_an_odd_cell_is_read_or_refused_but_never_crashes(rows, odd, place):
    if place < 3 * len(rows):
        rows[place // 3][place % 3] = odd

    for delimiter in ",\t":
        with contextlib.suppress(DataError):
            values = table.read_table("\n".join(map(delimiter.join, ["xyz", *rows])), "data.csv")
            assert len({len(column) for column in values.arrays.values()}) <= 1
