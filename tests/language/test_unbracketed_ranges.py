"""1:n+m is (1:n)+m in JAGS 4, and 1:(n+m) in WinBUGS and JAGS 3."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from outcomes import assert_moments

from pyjags_lite import JagsError, JagsWarning, Model, jags_model, load_model
from pyjags_lite.graph import readings
from pyjags_lite.syntax import parse

pytestmark = pytest.mark.filterwarnings("error::pyjags_lite.JagsWarning")

X, Y = [1, 10, 100, 1000], [12.0, 1, 2, 1, 2]
LEVEL = "level ~ dnorm(0, 0.01)"
GAPS = "model { for (k in 1:K-1) { gap[k] ~ dnorm(0, 1) }  total <- sum(gap)  y ~ dnorm(total, 1) }"


def build(body, data=None, block=""):
    return Model(f"{block} model {{\n{body}\n}}", data, n_chains=1, seed=1)


def values(body, data=None, block=""):
    return build(body, data, block).sample("a", 1).draws.ravel().tolist()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("for (k in 2:4) { a[k] <- sum(x[1:k-1]) }", [1, 11, 111]),
        ("for (k in 1:3) { a[k] <- sum(x[k+1:4]) }", [1110, 1100, 1000]),
        ("a <- x[n+1:n+2]", [100, 1000]),
        ("a <- x[1:n/2]", [1]),
        ("a <- x[2*n-1 : 2*n]", [100, 1000]),
        ("a[1:n+1] <- x[1:3]", [1, 10, 100]),
        ("a[1:2*n] <- x[1:2*n]", X),  # JAGS 4 refuses gaps on the left
        ("a <- sum(x[3:n+1])", [100]),  # and arithmetic on an empty range
        ("for (i in 1:n+1) { b[i] <- x[i] }  a <- sum(b)", [111]),
        ("a <- sum(x[1: # a comment: (\n n - 1])", [1]),
        ("a <- x[1:sum(x[1:n-1])+1]", [1, 10]),
        # One range shows that the model was written for WinBUGS, so all are read so.
        ("a <- c(sum(x[1:n-1]), sum(x[1:n+1]))", [1, 111]),
        # Here no one program's reading is valid.
        ("a[1:2] <- x[1:2+n]  a[3] <- x[1:n-1]", [100, 1000, 1]),
        # Both are valid, or only JAGS 4's is.
        ("a <- x[1:n+1]", [10, 100]),
        ("a[1] <- 0  for (i in 1:n+1) { a[i] <- a[i - 1] + x[i] }", [0, 10, 110]),
        ("a <- 1:n-1 + x[1]", [1, 2]),
    ],
)
def test_reading(body, expected):
    assert values(body, {"x": X, "n": 2}) == expected


def test_the_older_reading_has_its_posterior():
    total = jags_model(GAPS, {"K": 4, "y": 2}, seed=1).sample("total", 2000)["total"]
    assert_moments(total, 1.5, np.sqrt(0.75))


def test_impossible_data_rule_a_reading_out():
    body = "for (i in 1:3) { y[i] ~ dcat(p[1:n+1]) }  p[1:3] ~ ddirch(c(1, 1, 1))"
    assert build(body, {"y": [1, 2, 3], "n": 2}).graph.parents("y[1]") == ["n", "p[1]", "p[2]", "p[3]"]


def test_a_data_block_and_a_generated_file_are_read_alike():
    assert values("a <- s", {"x": X, "n": 3}, "data { s <- sum(x[1:n-1]) }") == [11]
    model = build("\n".join(f"a[{k}] <- sum(x[1:{k + 1}-1])" for k in range(1, 31)), {"x": np.ones(30)})
    assert model.sample("a", 1).draws.ravel().tolist() == list(range(1, 31))
    assert model.graph.parents("a[2]") == ["x[1]", "x[2]"]


@pytest.mark.parametrize(
    ("written", "n", "older", "newer", "lost"),
    [
        ("1:n+1", 4, "1:(n+1)", "(1:n)+1", "1 observation that WinBUGS and JAGS 3 would use, in y[1]"),
        ("1 : n + 3", 2, "1 : (n + 3)", "(1 : n) + 3", "3 observations"),
        ("1:2*n", 2, "1:(2*n)", "(1:2)*n", "2 observations"),
        ("n+1:n+1", 2, "(n+1):(n+1)", "n+(1:n)+1", "y[3]"),
    ],
)
def test_lost_observations_stop_the_model(written, n, older, newer, lost):
    with pytest.raises(JagsError) as caught:
        build(f"for (i in {written}) {{ y[i] ~ dnorm(level, 1) }} {LEVEL}", {"y": Y, "n": n})
    assert all(part in str(caught.value) for part in (older, newer, lost)) and caught.value.line == 2


@pytest.mark.parametrize(
    ("block", "body"),
    [
        ("data { for (i in 1:n+1) { z[i] <- log(y[i]) } }", "for (i in 1:5) { z[i] ~ dnorm(level, 1) }"),
        ("data { k <- 1.5 }", "for (i in 1:n+1) { y[i] ~ dnorm(level, 1) }  k ~ dbern(0.5)"),
        ("", "y[1:n+1] ~ dnorm(level, 1)"),
        ("", "for (i in 1:n+1) { y[i] ~ dnorm(level, 1) }  a[1:2] <- y[1:2+1]"),
    ],
)
def test_wherever_they_are_lost(block, body):
    with pytest.raises(JagsError, match="two meanings"):
        build(f"{body} {LEVEL}", {"y": Y, "n": 4}, block)


def test_brackets_are_never_second_guessed():
    with pytest.warns(JagsWarning, match=r"y\[1\]"):
        build(f"for (i in (1:4)+1) {{ y[i] ~ dnorm(level, 1) }} {LEVEL}", {"y": Y})
    with pytest.raises(JagsError, match=r"x\[0\] is out of range|reaches 0"):
        build("a <- x[(1:3)-1]", {"x": X})
    assert not parse("model { a <- x[(1:2)+1] + x[1:(2+1)] + x[-1:2] + sum(1:2+1) + x[1:2 + 1:2] }").open_ranges


def test_a_model_without_such_a_range_is_built_once(monkeypatch):
    calls, compile_model = [], readings.compile_model
    monkeypatch.setattr(readings, "compile_model", lambda *arguments: calls.append(1) or compile_model(*arguments))
    build("a <- x[(1:2)+1]", {"x": X})
    assert len(calls) == 1


def test_if_neither_is_valid_the_error_is_the_one_past_the_ranges():
    with pytest.raises(JagsError) as caught:
        build("for (k in 1:n-1) { a[k] <- 1 }\nb <- a[7]", {"n": 3})
    assert caught.value.line == 3 and "1:(n-1), as in WinBUGS" in str(caught.value) and "(1:n)-1" in str(caught.value)


def test_the_reading_travels_with_the_model(tmp_path):
    model = jags_model(GAPS, {"K": 4, "y": 2}, n_chains=2, n_adapt=50, seed=1)
    model.save(tmp_path / "model")
    copies = [load_model(tmp_path / "model") for _ in range(3)]
    samples = model.sample("gap", 50)
    assert copies[0].code == GAPS and copies[0].graph.children("gap[3]") == ["total"]
    assert (copies[0].sample("gap", 50).draws == samples.draws).all()
    with ThreadPoolExecutor(1) as executor:
        assert (copies[1].sample("gap", 50, executor=executor).draws == samples.draws).all()
    copies[2].sample("gap", 50, checkpoint=tmp_path / "run")
    assert (load_model(tmp_path / "run").partial_samples().draws == samples.draws).all()
    assert pickle.loads(pickle.dumps(samples)).prior("gap", 10, seed=1)["gap"].shape == (1, 10, 3)


def test_a_saved_model_keeps_the_meaning_that_it_had():
    """A file with no record of a reading was built as JAGS 4 reads it."""
    with pytest.warns(JagsWarning):
        model = build(f"for (i in (1:4)+1) {{ y[i] ~ dnorm(level, 1) }} {LEVEL}", {"y": Y})
    header, arrays = model.__getstate__()
    model.__setstate__((header | {"code": model.code.replace("(1:4)", "1:4")}, arrays))
    assert_moments(model.sample("level", 2000)["level"], 6 / 4.01, 4.01**-0.5)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 3), st.integers(1, 3), st.integers(1, 6), st.integers(-2, 2))
def test_the_rule_for_any_ends(before, first, last, after):
    code = f"for (i in {before}+{first}:{last}{after:+}) {{ y[i] ~ dnorm(level, 1) }} {LEVEL}"
    newer = {before + i + after for i in range(first, last + 1)}
    older, every = set(range(before + first, last + after + 1)), set(range(1, 6))
    valid = [reading for reading in [newer] * bool(newer) + [older] if reading <= every]
    try:
        with warnings.catch_warnings(action="ignore", category=JagsWarning):
            model = build(code, {"y": Y})
    except JagsError:
        assert not valid or not valid[-1] <= valid[0]
    else:
        assert valid[-1] <= valid[0] and model.graph.children("level") == [f"y[{i}]" for i in sorted(valid[0])]
