"""Observations that the loops never reach get a warning, and sound idioms get none."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pyjags_lite import JagsWarning, Model, load_model, load_samples
from pyjags_lite.cli.main import main

pytestmark = pytest.mark.filterwarnings("error::pyjags_lite.JagsWarning")

Y, GRID = np.arange(56.0), np.arange(20.0).reshape(4, 5)
SHORT = "for (i in 1:15) { y[i] ~ dnorm(m, 1) }"
HISTORIES = {"y": [[1, 0, 1], [1, 1, 0], [0, 1, 1], [0, 0, 1]], "f": [1, 1, 2, 3]}


def grid(rows, columns):
    return f"for (i in {rows}) {{ for (j in {columns}) {{ y[i, j] ~ dnorm(m, 1) }} }}"


def build(body, data, block=""):
    return Model(f"{block} model {{ m ~ dnorm(0, 1)\n{body} }}", data, n_chains=1, seed=1)


@pytest.mark.parametrize(
    ("body", "data", "words"),
    [
        (SHORT, {"y": Y}, "uses 15 of the 56 values of y in the data, and no node uses the other 41, in y[16:56]"),
        (SHORT, {"y": np.zeros(56)}, "15 of the 56"),
        (SHORT + " n <- length(y)  for (i in 1:15) { r[i] <- y[i] - m }", {"y": Y}, "15 of the 56"),
        (SHORT + " s ~ dunif(0, 10 * sd(y[]))  a <- m - mean(y)", {"y": Y}, "15 of the 56"),
        (SHORT, {"y": [*Y[:20], None]}, "15 of the 20"),
        ("for (i in 2:56) { y[i] ~ dnorm(m, 1) }", {"y": Y}, "y[1]"),
        ("for (i in 1:0) { y[i] ~ dnorm(m, 1) }", {"y": Y}, "0 of the 56"),
        (
            "for (g in 1:2) { for (i in s[g]:(s[g + 1] - 1)) { y[i] ~ dnorm(m, 1) } }",
            {"y": Y, "s": [1, 9, 56]},
            "y[56]",
        ),
        (grid("1:3", "1:5"), {"y": GRID}, "y[4,1:5]"),
        (grid("1:4", "1:3"), {"y": GRID}, "y[1:4,4:5]"),
        (grid("1:3", "(f[i] + 1):3"), HISTORIES, "y[4,1:3]"),
        (grid("1:4", "f[i]:4"), {"y": GRID, "f": [1, 2, 2, 3]}, "y[1:4,5]"),
        ("for (i in 1:3) { y[i, ] ~ dmnorm(rep(m, 5), I) }", {"y": GRID, "I": np.eye(5)}, "15 of the 20"),
        ("\n".join(f"y[{i}] ~ dnorm(m, 1)" for i in range(1, 31)), {"y": Y}, "30 of the 56"),
    ],
)
def test_warning(body, data, words):
    with pytest.warns(JagsWarning) as caught:
        build(body, data)
    assert len(caught) == 1 and words in str(caught[0].message) and caught[0].filename == __file__


def test_a_response_that_the_data_block_transforms():
    with pytest.warns(JagsWarning, match="15 of the 56 values of x"):
        build(SHORT, {"x": Y}, "data { for (i in 1:15) { r[i] <- sqrt(x[i])  y[i] <- r[i] / 2 } }")


@pytest.mark.parametrize(
    ("body", "data"),
    [
        (SHORT, {"y": [*Y[:15], None, None]}),
        ("for (i in 1:15) { y[i] ~ dnorm(m * x[i], 1) }", {"y": Y[:15], "x": Y}),
        (SHORT + " for (i in 16:56) { error[i] <- y[i] - m }", {"y": Y}),
        ("for (t in 2:56) { y[t] ~ dnorm(m * y[t - 1], 1) }", {"y": Y}),
        ("for (i in 1:3) { for (k in 1:use[i]) { y[i] ~ dnorm(m, 1) } }", {"y": Y[:3], "use": [1, 0, 0]}),
        (grid("1:4", "(f[i] + 1):3"), HISTORIES),
        ("for (t in 2:56) { zeros[t] ~ dpois((y[t] - m * y[t - 1])^2) }", {"y": Y, "zeros": 0 * Y}),
        (grid("1:2", "2:3"), {"y": HISTORIES["y"][:2]}),
        (grid("1:2", "1:n[i]"), {"y": [[3, 0, 0], [1, 2, 0]], "n": [1, 2]}),
        (grid("1:2", "1:n[i]"), {"y": [[3, 5, 7], [1, 2, 4]], "n": [3, 1]}),
        (grid("1:3", "(i + 1):4"), {"y": GRID[:, :4]}),
        ("for (i in 1:2) { y[i, 1:n[i]] ~ dnorm(m, 1) }", {"y": [[3, -9, -9], [1, 2, -9]], "n": [1, 2]}),
    ],
)
def test_no_false_alarm(body, data):
    build(body, data)


def test_values_that_the_data_block_reads_are_used():
    build(SHORT + " a <- m + later", {"y": Y}, "data { later <- mean(y[16:56]) }")


def test_results_say_how_many_were_used_and_the_warning_comes_once(tmp_path):
    with pytest.warns(JagsWarning):
        model = build(SHORT, {"y": Y})
    model.save(tmp_path / "model")
    with ThreadPoolExecutor(1) as executor:
        samples = load_model(tmp_path / "model").sample("m", 20, executor=executor)
    samples.save(tmp_path / "draws")
    for result in (samples, pickle.loads(pickle.dumps(samples)), load_samples(tmp_path / "draws")):
        assert "15 observations used, 41 unused" in repr(result) and "15 observations used" in result._repr_html_()
    assert repr(build(SHORT, {"y": Y[:15]}).sample("m", 20)).split("\n")[0].endswith("; 15 observations used")


def test_the_command_line_says_both(tmp_path, capsys):
    warnings.simplefilter("always", JagsWarning)
    (tmp_path / "m.bug").write_text(f"model {{ m ~ dnorm(0, 1) {SHORT} }}")
    (tmp_path / "d.csv").write_text("\n".join(["y", *map(str, Y)]))
    assert main(["run", str(tmp_path / "m.bug"), "--data", str(tmp_path / "d.csv"), "--seed", "1"]) == 0
    printed = capsys.readouterr()
    assert "15 observations used" in printed.out and "15 of the 56" in printed.err
