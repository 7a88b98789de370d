import io
from pathlib import Path

import numpy as np
import pytest

from pyjags_lite import read_coda, read_data
from pyjags_lite.cli.commands import Commands
from pyjags_lite.cli.script import main

MODEL = """model {
  for (i in 1:3) { y[i] ~ dnorm(mu, 1) }
  mu ~ dnorm(0, 1)
  b[1] <- mu  b[3] <- 2 * mu
}"""
START = 'model in "model.bug"\ndata in data.R\ncompile, nchains(2)\n'


@pytest.fixture
def jags(tmp_path, monkeypatch, capsys):
    """Runs a script beside a small model, and gives the status and all the output."""
    monkeypatch.chdir(tmp_path)
    Path("model.bug").write_text(MODEL)
    Path("data.R").write_text("y <- c(1, 2, 3)\n")

    def run(script, *flags, typed=False):
        Path("script.cmd").write_bytes(script.encode())
        monkeypatch.setattr("sys.stdin", io.StringIO(script))
        status = main([*flags] if typed else [*flags, "script.cmd"])
        return status, "".join(capsys.readouterr())

    return run


def table(path):
    return {name: float(value) for name, value in map(str.split, Path(path).read_text().splitlines())}


@pytest.mark.parametrize(
    ("text", "action", "arguments", "options"),
    [
        ("model in 'my model#1.bug' # a note", "model_in", ["my model#1.bug"], {}),
        (r"inits in C:\work\inits-1.R, chain(2)", "parameters_in", [r"C:\work\inits-1.R"], {"chain": 2}),
        ("/* a\nupdate 5 */ update /* b */ 10, by(2)\r\n", "update", [10], {"by": 2}),
        ("monitor set b[1, 2:3] , type(mean) thin(5)", "monitor", ["b[1,2:3]"], {"thin": 5, "type": "mean"}),
        ("monitor settled", "monitor", ["settled"], {}),
        ("monitor clear thin", "monitor_clear", ["thin"], {}),
        ("coda *, stem(sim.1/CODA)", "coda", ["*"], {"stem": "sim.1/CODA"}),
        ("system ls a/* #b", "system", ["ls a/* #b"], {}),
    ],
)
def test_reading_commands(text, action, arguments, options):
    assert [command[:3] for command in Commands(text.split("\n"))] == [(action, arguments, options)]


def test_a_script_as_runjags_writes_it_runs_and_can_be_extended(jags):
    script = f"""load dic
set factory "bugs::Conjugate" off, type(sampler)
{START}parameters in "out1.Rdump", chain(1)
parameters in "out2.Rdump", chain(2)
initialize
adapt 100
update 100
monitor mu, thin(2)
update 4000
parameters to "out1.Rdump", chain(1)
parameters to "out2.Rdump", chain(2)
coda *, stem(sim.1/CODA)
samplers to sim.1/samplers.csv
update 0
model clear
exit
"""
    for chain in (1, 2):
        Path(f"out{chain}.Rdump").write_text(f'".RNG.name" <- "base::Super-Duper"\n".RNG.seed" <- {chain}\n"mu" <- 0\n')
    runs = []
    for typed in (False, True):
        status, output = jags(script, typed=typed)
        assert status == 0
        assert output.split(" ")[3] == "4.3.1"
        assert "Updating 0\n" in output and "Deleting model" in output and "Adaptation successful" in output
        assert "Unable" not in output and "rror" not in output
        runs.append(samples := read_coda("sim.1"))
        assert samples.iterations[[0, -1]].tolist() == [201, 4199]
        row = samples.summary().loc["mu"]
        assert abs(row["mean"] - 1.5) < 5 * row["mcse"] < 0.1
    assert not np.isin(runs[0].draws[:, :20], runs[1].draws[:, :20]).any()
    assert set(read_data("out1.Rdump")) == {".RNG.name", ".RNG.state", "mu"}
    assert Path("sim.1/samplers.csv").read_text().split("\t")[::2] == ["1", "mu\n"]


def test_each_monitor_has_its_own_start_and_thinning(jags):
    script = "update 200\nmonitor mu\nmonitor b[3], thin(3)\nupdate 5\nmonitor b[1], thin(4)\nupdate 5\ncoda *"
    assert jags(f"set seed 1\n{START}initialize\n{script}")[0] == 0
    assert Path("CODAindex.txt").read_text() == "mu 1 10\nb[3] 11 14\nb[1] 15 16\n"
    lines = np.loadtxt("CODAchain2.txt")
    assert lines[10:, 0].tolist() == [201, 204, 207, 210, 206, 210]
    np.testing.assert_allclose(lines[10:, 1], lines[[0, 3, 6, 9, 5, 9], 1] * [2, 2, 2, 2, 1, 1], rtol=2e-5)


def test_thinning_and_cutting_a_run_keep_the_same_draws(jags):
    jags(f"set seed 1\n{START}monitor mu\nupdate 30\ncoda *, stem(all)")
    jags(f"set seed 1\n{START}monitor mu, thin(7)\nupdate 3\nupdate 13\nupdate 14\ncoda mu, stem(some)")
    np.testing.assert_array_equal(read_coda("some").draws, read_coda("all").draws[:, ::7])


def test_means_and_variances_agree_with_the_trace(jags):
    monitors = "monitor b\nmonitor b, type(mean)\nmonitor mu, type(variance)\n"
    jags(f"set seed 1\n{START}{monitors}update 7\nupdate 20\ncoda *\nmonitors to list.R\ndata to copy.R")
    mu = read_coda(".")["b[1]"][1]
    expected = {"b[1]": mu.mean(), "b[3]": 2 * mu.mean(), "mu": mu.var(ddof=1)}
    assert table("CODAtable2.txt") == pytest.approx(expected, rel=1e-4)
    np.testing.assert_allclose(read_data("list.R")["b"][:, :, 1], [mu, mu * np.nan, 2 * mu], rtol=1e-5)
    assert read_data("copy.R")["y"].tolist() == [1, 2, 3]


def test_dic_monitors(jags):
    means = "".join(f"monitor {name}, type(mean)\n" for name in ("deviance", "pD", "popt"))
    files = "".join(f'coda {name}, stem("{name}")\n' for name in ("deviance", "pD", "popt"))
    assert jags(f"set seed 1\n{START}update 10\n{means}monitor pD\nupdate 3000\n{files}")[0] == 0
    # mu is N(1.5, 1/4), so each node's expected divergence between two draws is 1/4, with sd 0.35.
    assert table("pDtable0.txt") == pytest.approx({f"y[{i}]": 0.25 for i in (1, 2, 3)}, abs=5 * 0.02)
    assert table("deviancetable0.txt")["y[1]"] == pytest.approx(np.log(2 * np.pi) + 0.5, abs=5 * 0.01)
    assert table("popttable0.txt")["y[2]"] > table("pDtable0.txt")["y[2]"]
    trace = np.loadtxt("pDchain0.txt")
    assert trace[:, 0].tolist() == list(range(11, 3011))
    assert trace[:, 1].mean() == pytest.approx(0.75, abs=5 * trace[:, 1].std() / np.sqrt(3000))


@pytest.mark.parametrize(
    ("script", "messages"),
    [
        ("\nupdat 10", ["line 2: syntax error", "Did you mean update?"]),
        ("update 1e4", ["syntax error in update", "plain digits"]),
        ("model in none.bug", ["none.bug"]),
        ("data in none.R", ["line 1: data in none.R", "cannot read"]),
        (f"{START}parameters in data.R, chain(3)", ["there is no chain 3", "Deleting model"]),
        (f"{START}parameters in data.R\ninitialize", ["y[1] has an initial value", "Deleting model"]),
        ("system echo > ran.txt", ["--allow-system"]),
    ],
)
def test_an_error_ends_a_file_but_not_typed_commands(jags, script, messages):
    for typed in (False, True):
        status, output = jags(f"{script}\nupdate 0\n", typed=typed)
        assert status == (0 if typed else 1)
        assert all(message in output for message in messages)
        assert ("Can't update. No model!" in output) == typed
    assert not Path("ran.txt").exists()


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("monitor nu", "Failed to set trace monitor for nu"),
        ("monitor b[4]", "b has 3 elements"),
        ("monitor mu, thin(0)", "thin is 0"),
        ("monitor popt", "Choose from mean"),
        ("monitor mu\nmonitor clear mu\nupdate 1\ncoda *", "There are no monitors"),
        ("monitor mu\nadapt 100", "not in adaptive mode"),
        ("parameters in none.R", "Unable to open file none.R"),
        ("load wiener", "wiener: file not found"),
        ("data in data.R", "Replacing y"),
    ],
)
def test_lesser_faults_are_only_messages(jags, script, message):
    status, output = jags(f"{START}{script}\nlist modules")
    assert status == 0 and message in output and "Modules:" in output


def test_included_scripts_directories_and_the_shell(jags):
    Path("inner").mkdir()
    Path("inner/more.cmd").write_text("system echo done > ran.txt\nexit")
    assert jags("\ufeffcd inner\r\nrun more.cmd\r\nnonsense", "--allow-system")[0] == 0
    assert Path.cwd().name == "inner" and Path("ran.txt").exists()


@pytest.mark.parametrize(("script", "message"), [("run script.cmd", "run itself"), ("pwd\n/* a\npwd", "never closed")])
def test_scripts_without_an_end(jags, script, message):
    status, output = jags(script)
    assert status == 1 and message in output


def test_values_given_after_the_start_replace_the_current_ones(jags):
    Path("new.R").write_text("mu <- 7")
    dumps = "parameters to one.R\nparameters to two.R, chain(2)"
    jags(f"{START}update 10\nparameters to before.R\nparameters in new.R, chain(2)\n{dumps}")
    assert [read_data(path)["mu"] for path in ("one.R", "two.R")] == [read_data("before.R")["mu"], 7]


def test_a_failed_update_dumps_the_chains(jags):
    Path("model.bug").write_text("model { s ~ dnorm(2, 1)  x ~ dpois(s) }")
    status, output = jags("set seed 1\nmodel in model.bug\ncompile\nmonitor x\nupdate 5000")
    assert status == 1 and "invalid parameters" in output
    assert "s" in read_data("jags.dump1.R")


def test_the_waic_penalty_spans_several_updates(jags):
    jags(f"set seed 1\n{START}monitor mu\nmonitor WAIC, type(mean)\nupdate 20\nupdate 1\ncoda *")
    log_density = -0.5 * (3 - read_coda(".")["mu"]) ** 2
    assert table("CODAtable0.txt")["y[3]"] == pytest.approx(log_density.var(axis=1, ddof=1).mean(), rel=1e-4)
