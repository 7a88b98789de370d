import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pyjags_lite import jags_model, load_samples
from pyjags_lite.cli.main import main
from pyjags_lite.cli.sources import gather
from pyjags_lite.formats import write_coda

MODEL = "model {\n  for (i in 1:n) { y[i] ~ dnorm(m[g[i], 1], 1) }\n  for (k in 1:2) { m[k, 1] ~ dnorm(0, 1) }\n}"
DATA = ["model.bug", "--data", "data.csv", "--data", "n=3", "--rename", "y_mean=y"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.bug").write_text(MODEL)
    Path("data.csv").write_text("y_mean,g\n1,a\n2,b\n3,a\n")


def test_run_gives_the_draws_of_the_library(capsys):
    options = "--monitor m[1:2,1],deviance --chains 2 --iter 200 --burnin 10 --thin 2 --seed 1 --out out --plot trace"
    assert main(["run", *DATA, *options.split()]) == 0
    printed = capsys.readouterr().out
    model = jags_model(MODEL, {"y": [1, 2, 3], "g": ["a", "b", "a"], "n": 3}, n_chains=2, seed=1)
    samples = model.sample(["m[1:2,1]", "deviance"], 200, 10, 2)
    np.testing.assert_array_equal(load_samples("out/samples.zip").draws, samples.draws)
    pd.testing.assert_frame_equal(pd.read_csv("out/summary.csv", index_col=0), samples.summary(), check_names=False)
    assert Path("out/trace.png").read_bytes().startswith(b"\x89PNG")
    assert main(["summary", "out"]) == 0
    assert capsys.readouterr().out == printed
    assert main(["summary", "out/CODAindex.txt"]) == 0
    assert "2 chains of 100 draws (iterations 1012 to 1210)" in capsys.readouterr().out


def test_an_interrupted_run_keeps_its_draws_and_resumes(monkeypatch):
    def interrupt(checkpoint):
        if checkpoint.recording.count:
            raise KeyboardInterrupt

    command = ["run", *DATA, "--seed", "1", "--chains", "1"]
    with monkeypatch.context() as patch:
        patch.setattr("pyjags_lite.runs.checkpoints.Checkpoint.write_if_due", interrupt)
        assert main([*command, "--checkpoint", "kept", "--out", "cut"]) == 130
    assert main([*command, "--checkpoint", "kept", "--out", "cut"]) == main([*command, "--out", "whole"]) == 0
    partial, whole = load_samples("cut/partial.zip"), load_samples("whole/samples.zip")
    np.testing.assert_array_equal(partial.draws, whole.draws[:, : partial.n_draws])
    np.testing.assert_array_equal(load_samples("cut/samples.zip").draws, whole.draws)


def test_several_inits_set_the_number_of_chains(capsys):
    Path("inits.json").write_text('{"m": [[0], [1]]}')
    assert main(["run", *DATA, *["--inits", "inits.json"] * 3, "--iter", "10"]) == 0
    assert "3 chains" in capsys.readouterr().out


def test_check_and_graph(capsys):
    assert main(["check", *DATA]) == 0
    assert "3 observed, 2 unobserved" in capsys.readouterr().out
    assert main(["graph", *DATA, "--node", "m[1,1]"]) == 0
    assert capsys.readouterr().out == "parents: none\nchildren: y[1], y[3]\n"
    assert main(["graph", *DATA, "--out", "model.dot"]) == 0
    assert Path("model.dot").read_text().startswith("digraph")


def test_typed_values_override_files():
    arrays = gather(["g=[.5, NA, TRUE, 1e-3]", "data.csv"]).arrays
    np.testing.assert_array_equal(arrays["g"], [0.5, np.nan, 1, 0.001])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (DATA[:-2], "the data have y_mean"),
        ([*DATA, "--rename", "y=y_mean"], "Write --rename OLD=NEW"),
        ([*DATA, "--data", "n=three"], "cannot understand --data n=three"),
        ([*DATA, "--data", "n=1,2,3"], "cannot understand --data n=1,2,3"),
        ([*DATA, "--data", "n=1,n=2"], "gives n twice"),
        ([*DATA, "--data", "other.json"], "y_mean in data.csv and y in other.json both give y"),
        ([*DATA, "--data", "none.csv"], "cannot read none.csv"),
        ([*DATA, "--monitor", "mu"], "cannot monitor mu"),
        ([*DATA, "--plot", "trace"], "--out"),
        ([*DATA, "--out", "data.csv"], "cannot write to the directory data.csv"),
    ],
)
def test_errors_are_messages(arguments, message, capsys):
    Path("other.json").write_text('{"y": [4, 5, 6]}')
    assert main(["run", *arguments]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "model.bug", "data.csv"], "write --data data.csv. Each value needs an option of its own before it."),
        (["check", *DATA, "my sites.csv", "k=2"], "write --data 'my sites.csv' --data k=2."),
        (["run", *DATA, "--sede", "1"], "unrecognized arguments: --sede 1\n"),
        (["summary", "out", "other"], "unrecognized arguments: other\n"),
    ],
)
def test_a_value_without_its_option_gets_the_cure(arguments, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    printed = capsys.readouterr().err
    assert message in printed and ("--data" in printed) == ("--data" in message)


def test_a_process_fails_without_a_traceback():
    Path("model.bug").write_text("model {\n  x ~ dnorm(0, 1\n}")
    done = subprocess.run([sys.executable, "-m", "pyjags_lite", "run", "model.bug"], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("ParseError: line") and "^" in done.stderr


def test_names_stay_text_in_a_spreadsheet():
    write_coda("in/", ["=1+1", "a"], np.random.default_rng(1).normal(size=(1, 50, 2)), np.arange(1, 51))
    assert main(["summary", "in", "--out", "out"]) == 0
    assert pd.read_csv("out/summary.csv")["name"].tolist() == ["'=1+1", "a"]


def test_one_option_may_hold_several_values():
    np.testing.assert_equal(gather(["a=1,x=[1, 2], n.b = NA"]).arrays, {"a": 1, "x": [1, 2], "n.b": np.nan})


def test_the_printed_summary_has_labels_and_a_file_of_inits_sets_the_chains(capsys):
    Path("inits.json").write_text('[{"m": [[0], [1]]}, {"m": [[1], [0]]}]')
    assert main(["run", *DATA, "--inits", "inits.json", "--iter", "10"]) == 0
    heading, columns, first, *_ = capsys.readouterr().out.splitlines()
    assert "2 chains" in heading and columns.split()[0] == "label" and first.split()[1].startswith("a")


def test_labels_are_printed_in_any_encoding(monkeypatch):
    Path("data.csv").write_text("y_mean,g\n1,été\n2,b\n3,b\n", encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "ascii"))
    assert main(["run", *DATA, "--iter", "10"]) == 0
    assert rb"\xe9t\xe9" in written.getvalue()
