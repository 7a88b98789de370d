"""Whatever the data fix, through any recursion, can set a size."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyjags_lite import JagsError, Model

NEXT, X = [3, 5, 2, 1, 4], [1, 10, 100, 1000, 10000]
WALK = "pos[1] <- 1  for (t in 2:5) { pos[t] <- nxt[pos[t - 1]] }"  # 1, 3, 2, 5, 4
SUMS, WALK_SUMS = "for (t in 1:5) { a[t] <- sum(x[1:pos[t]]) }", [1, 111, 11, 11111, 1111]


def values(body, data, name="a"):
    return Model(f"model {{\n{body}\n}}", data, n_chains=1, seed=1).sample(name, 1)[name].ravel()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"{WALK} {SUMS}", WALK_SUMS),
        (f"{WALK} for (i in 1:pos[2]) {{ a[i] <- i }}", [1, 2, 3]),
        (f"{WALK} for (t in 1:5) {{ a[pos[t]] <- t }}", [1, 3, 2, 5, 4]),
        (f"{WALK} a <- rep(7, pos[3])", [7, 7]),
        (f"pos[5] <- 4  for (t in 1:4) {{ pos[t] <- nxt[nxt[nxt[nxt[pos[t + 1]]]]] }} {SUMS}", WALK_SUMS),
        (f"pos[1] <- 1  for (t in 2:5) {{ pos[t] <- to[t]  to[t] <- nxt[pos[t - 1]] }} {SUMS}", WALK_SUMS),
        (f"pos[1] <- 1  for (t in 2:5) {{ pos[t] <- gappy[pos[t - 1]] }} {SUMS}", WALK_SUMS),
        (
            f"b[1:5] <- nxt  b[6] ~ dpois(1)  pos[1] <- 1  for (t in 2:5) {{ pos[t] <- b[pos[t - 1]] }} {SUMS}",
            WALK_SUMS,
        ),
        (
            f"pos[1] <- 1  for (t in 2:5) {{ pos[t] <- nxt[pos[t - 1]] + y[t - 1]  y[t] ~ dpois(pos[t]) }} {SUMS}",
            WALK_SUMS,
        ),
        # The recursion picks from itself, and sets its own ranges.
        (
            "q[1] <- 1  q[2] <- 1  for (n in 3:9) { q[n] <- q[n - q[n - 1]] + q[n - q[n - 2]] }  a <- 1:q[9]",
            range(1, 7),
        ),
        ("a[1] <- 1  for (t in 2:4) { a[t] <- 1 + sum(step(x[1:a[t - 1]])) }", [1, 2, 3, 4]),
        ("a[1] <- 1  for (t in 2:4) { a[t] <- sum(rep(2, a[t - 1])) }", [1, 2, 4, 8]),
        # One relation has fixed and random passes.
        ("for (i in 1:5) { gappy[i] ~ dpois(1)  n[i] <- gappy[i] + 1 }  a <- sum(x[1:n[1]])", [1111]),
        ("for (i in 1:5) { gappy[i] ~ dpois(1)  n[i] <- gappy[i] + 1 }  for (i in 1:n[3]) { a[i] <- i }", [1, 2, 3]),
    ],
)
def test_a_fixed_value_sets_a_size(body, expected):
    data = {"nxt": NEXT, "x": X, "gappy": [3, 5, 2, None, 4], "y": [0] * 5}
    assert values(body, {name: a for name, a in data.items() if name in body}).tolist() == list(expected)


@pytest.mark.parametrize(
    ("body", "nxt", "words"),
    [
        (f"{WALK} {SUMS}", [3, 9, 2, 1, 4], "nxt[9] is out of range"),
        (f"{WALK} {SUMS}", [3, None, 2, 1, 4], "nxt[2] is missing"),
        (f"{WALK} {SUMS}", [3, 1.5, 2, 1, 4], "pos[4] is 1.5"),
        (f"pos[1] ~ dcat(x)  for (t in 2:5) {{ pos[t] <- nxt[pos[t - 1]] }} {SUMS}", NEXT, "must be fixed"),
        # The comparison would make a number of a value that is not there yet.
        (
            f"u ~ dexp(1)  b <- c(1, u)  pos[1] <- 1  for (t in 2:5) {{ pos[t] <- 1 + (b[pos[t - 1]] > 0) }} {SUMS}",
            None,
            "must be fixed",
        ),
        ("k[1] <- 2  k[2] <- k[k[1]]  a <- k[2] + x[1]", None, "k[2] depends on k[2]"),
    ],
)
def test_what_is_not_fixed_is_refused(body, nxt, words):
    with pytest.raises(JagsError) as caught:
        values(body, {"x": X} | ({"nxt": nxt} if nxt else {}))
    assert words in str(caught.value)


def test_a_branch_that_is_not_taken_may_leave_the_table():
    body = "a[1] <- 1  for (t in 2:7) { a[t] <- ifelse(a[t - 1] > 2, 1, nxt[a[t - 1]]) }"
    assert values(body, {"nxt": [2, 3]}).tolist() == [1, 2, 3, 1, 2, 3, 1]


def test_a_long_walk_runs_as_native_code(monkeypatch):
    from pyjags_lite.graph.building import folding

    monkeypatch.setattr(folding._Part, "advance", None)
    n, nxt = 100_000, np.roll(np.arange(1, 8), -1)
    body = "pos[1] <- 1  for (t in 2:n) { pos[t] <- nxt[pos[t - 1]]  a[t] <- sum(nxt[1:pos[t]]) }"
    assert (values(body, {"n": n, "nxt": nxt})[1:] == nxt.cumsum()[np.arange(1, n) % 7]).all()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 4), min_size=16, max_size=16), st.lists(st.integers(1, 4), min_size=2, max_size=2))
def test_any_table_is_walked_as_python_walks_it(cells, pos):
    table, data = np.reshape(cells, (4, 4)), {"start": list(pos)}
    for _ in range(6):
        pos.append(table[pos[-1] - 1, pos[min(pos[-2], len(pos)) - 1] - 1])
    body = """pos[1:2] <- start  for (t in 3:8) { pos[t] <- table[pos[t - 1], pos[min(pos[t - 2], t - 1)]] }
              for (t in 1:8) { a[t] <- sum(1:pos[t]) }"""
    assert values(body, data | {"table": table}).tolist() == [p * (p + 1) / 2 for p in pos]
