"""Time the public calls and commands on a small input and on one ten times larger, and print a Markdown table.

Peers do the same job in rjags, coda, R, the jags program or ArviZ. Needs JAGS, and R with rjags and jsonlite. Inputs
are synthetic, and runs have two chains. A figure is the best of up to five calls within 0.3 s. Imports and first-time
compilation are left out, except that commands are whole processes. Bold marks a loss to the peer, or growth above 12.
"""

import argparse
import contextlib
import json
import re
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import arviz
import numpy as np
import pandas as pd
from common import LOGISTIC, logistic_data, output_of, print_header, print_row, rscript, seconds
from matplotlib import pyplot
from scipy import signal

import pyjags_lite as pj
from pyjags_lite import Samples, coda, formats, jags_model, plots
from pyjags_lite.syntax import parse

WIDE = "model { m ~ dnorm(0, 1)  y ~ dnorm(m, 1)  for (i in 1:N) { x[i] ~ dnorm(m, 1) } }"
SCRIPT = """model in logistic.bug
data in logistic.R
compile, nchains(2)
initialize
adapt 50
monitor beta
update 50
coda *, stem(script)
exit
"""
Call = Callable[[], object]


class Job(NamedTuple):
    """A job with a peer's name but no call of the peer's is timed by calls.R, under the same title."""

    title: str
    size: str
    ours: Call
    peer: str = ""
    theirs: Call | None = None


def write_json(path: str, values: dict[str, np.ndarray]) -> None:
    Path(path).write_text(json.dumps({name: value.tolist() for name, value in values.items()}))


def running(scale: int) -> Iterator[Job]:
    statements, rows, columns = 500 * scale, 1000 * scale, 10_000 * scale
    lines = (f"y[{i}] ~ dnorm(a + b * {i / statements}, 1)" for i in range(1, statements + 1))
    long, data = "\n".join(["model { a ~ dnorm(0, 1)  b ~ dnorm(0, 1)", *lines, "}"]), logistic_data(rows)
    for name, text in {"long": long, "logistic": LOGISTIC, "wide": WIDE}.items():
        Path(f"{name}.bug").write_text(text)
    write_json("logistic.json", data)
    formats.write_dump("logistic.R", data)
    Path("sizes.json").write_text(json.dumps({"wide": columns}))
    build = partial(jags_model, n_chains=2, n_adapt=0, seed=1)
    size = f"{statements:,} statements"
    yield Job("Parse", size, partial(parse, long))
    yield Job("Build, written-out statements", size, partial(build, long), "rjags")

    size, model = f"{rows:,} rows", build(LOGISTIC, data, n_adapt=300)
    yield Job("Build, loops", size, partial(build, LOGISTIC, data), "rjags")
    yield Job("adapt(20)", size, partial(build(LOGISTIC, data).adapt, 20), "rjags")
    yield Job("update(20)", size, partial(model.update, 20), "rjags")
    yield Job("sample(20), 4 columns", size, partial(model.sample, "beta", 20), "rjags")
    yield Job("sample_until", size, partial(model.sample_until, "beta"))
    yield Job("100 calls of state", size, lambda: [model.state() for _ in range(100)], "rjags")
    yield Job("samplers", size, model.samplers)
    yield Job("Model.save", size, partial(model.save, "model.zip"))
    model.save("model.zip")
    yield Job("load_model", size, partial(pj.load_model, "model.zip"))

    size, wide = f"{columns:,} columns", build(WIDE, {"N": columns, "y": 1})
    yield Job("sample(20), many columns", size, lambda: wide.sample("x", 20).columns, "rjags")
    yield Job("moments(20)", size, partial(wide.moments, "x", 20))
    calls, tiny = range(columns // 100), build(WIDE, {"N": 1, "y": 1})
    size = f"{len(calls):,} calls"
    yield Job("Many calls of update(1)", size, lambda: [tiny.update(1) for _ in calls], "rjags")
    yield Job("Many calls of sample(1)", size, lambda: [tiny.sample("m", 1) for _ in calls], "rjags")


def analysing(scale: int) -> Iterator[Job]:
    rows = 500 * scale
    size, fit = f"{rows:,} rows", jags_model(LOGISTIC, logistic_data(rows), n_chains=2, seed=1).sample(n_iter=500)
    exported = fit.to_arviz(log_likelihood=True)
    yield Job("loo", size, fit.loo, "ArviZ, given the likelihoods", partial(arviz.loo, exported, pointwise=True))
    for name in "waic", "dic", "log_marginal_likelihood", "predict":
        yield Job(name, size, getattr(fit, name))
    yield Job("prior", size, partial(fit.prior, n_draws=1000))
    yield Job("compare", size, partial(pj.compare, {"one": fit, "two": fit}))
    yield Job("savage_dickey", size, partial(pj.savage_dickey, fit, "beta[4]", 0))
    yield Job("to_arviz, all groups", size, partial(fit.to_arviz, log_likelihood=True, predictive=True, observed=True))


def summarising(scale: int) -> Iterator[Job]:
    x = signal.lfilter([1], [1, -0.5], np.random.default_rng(1).normal(size=(2, 1000, 50 * scale)), axis=1)
    size, samples = f"{x.shape[2]:,} columns", Samples.from_arrays({"x": x})
    samples.to_coda(".")
    samples.save("samples.zip")

    def afresh(call: Callable[[Samples], object]) -> Call:
        return lambda: call(Samples.from_arrays({"x": x}))  # Samples remember some of their results

    yield Job("to_dataframe", size, afresh(Samples.to_dataframe), "coda")
    yield Job("to_arviz", size, afresh(Samples.to_arviz))
    yield Job("summary", size, afresh(Samples.summary), "ArviZ", partial(arviz.summary, samples.to_arviz()))
    yield Job("convergence", size, afresh(Samples.convergence))
    for name in "summary", "effective_size", "gelman_diag", "geweke_diag", "autocorr_diag", "hpd_interval":
        yield Job(f"coda.{name}", size, afresh(getattr(coda, name)), "coda")
    # The factor for all columns together needs their covariance matrix, so its cost is at least quadratic.
    yield Job("coda.gelman_diag, multivariate=False", size, partial(coda.gelman_diag, samples, multivariate=False))
    some = samples.columns[: 10 * scale]
    yield Job("plots.forest", f"{len(some)} columns", lambda: pyplot.close(plots.forest(samples, some).figure))
    yield Job("Samples.save", size, partial(samples.save, "samples.zip"), "R")
    yield Job("load_samples", size, partial(pj.load_samples, "samples.zip"), "R")
    yield Job("to_coda", size, partial(samples.to_coda, "."))
    yield Job("read_coda", size, partial(pj.read_coda, "."), "coda")


def reading(scale: int) -> Iterator[Job]:
    table = pd.DataFrame(np.random.default_rng(1).normal(size=(10_000 * scale, 5)).round(6), columns=list("abxyz"))
    size, values = f"{table.size:,} numbers", {name: table[name].to_numpy() for name in table}
    formats.write_dump("table.R", values)
    write_json("table.json", values)
    table.to_csv("table.csv", index=False)
    mixed = table.assign(a=np.where(table["a"] > 0, "treated", "control"), b=table["b"].where(table["b"] < 1))
    mixed.to_csv("mixed.csv", index=False)
    Path("rectangular.txt").write_text(table.add_suffix("[]").to_csv(sep=" ", index=False) + "END\n")
    members = (f"{name} = c({', '.join(map(str, value))})" for name, value in values.items())
    Path("list.txt").write_text(f"list({', '.join(members)})\n")
    yield Job("Read an R dump", size, partial(pj.read_data, "table.R"), "rjags")
    yield Job("Read CSV", size, partial(pj.read_data, "table.csv"), "R")
    yield Job("Read CSV with labels and gaps", size, partial(pj.read_data, "mixed.csv"), "R")
    yield Job("Read JSON", size, partial(pj.read_data, "table.json"), "jsonlite")
    yield Job("Read a WinBUGS list", size, partial(pj.read_data, "list.txt"), "R")
    yield Job("Read a WinBUGS table", size, partial(pj.read_data, "rectangular.txt"), "R")
    yield Job("write_dump", size, partial(formats.write_dump, "copy.R", values), "R")


def commanding(scale: int) -> Iterator[Job]:
    """Uses the files that the other jobs wrote."""
    size, programs = f"{1000 * scale:,} rows", Path(sys.executable).parent
    command, model = partial(output_of, programs / "pyjags-lite"), ("logistic.bug", "--data", "logistic.R")
    Path("script.cmd").write_text(SCRIPT)
    ours, theirs = (partial(output_of, program, "script.cmd") for program in (programs / "jags-lite", "jags"))
    yield Job("jags-lite, 100 iterations", size, ours, "jags", theirs)
    yield Job("pyjags-lite run", size, partial(command, "run", *model, "--chains", 2, "--iter", 100))
    yield Job("pyjags-lite check", size, partial(command, "check", *model))
    yield Job("pyjags-lite graph", size, partial(command, "graph", *model))
    yield Job("pyjags-lite summary", f"{50 * scale:,} columns", partial(command, "summary", "samples.zip"))


def jobs(scale: int) -> Iterator[Job]:
    for group in running, analysing, summarising, reading, commanding:
        yield from group(scale)


def best_seconds(call: Call, warm_up: bool) -> float:
    if warm_up:
        call()
    taken: list[float] = []
    while len(taken) < 5 and sum(taken) < 0.3:
        taken.append(seconds(call))
    return min(taken)


class Timing(NamedTuple):
    size: str
    peer: str
    ours: float
    theirs: float | None


def measure(scale: int, pattern: str) -> dict[str, Timing]:
    timings, timed = {}, partial(best_seconds, warm_up=scale == 1)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for job in jobs(scale):
            if re.search(pattern, job.title):
                timings[job.title] = Timing(job.size, job.peer, timed(job.ours), job.theirs and timed(job.theirs))
        if left := [title for title, timing in timings.items() if timing.peer and timing.theirs is None]:
            in_r = json.loads(rscript("calls.R", scratch).splitlines()[-1])
            timings |= {title: timings[title]._replace(theirs=in_r[title]) for title in left}
    return timings


def ratio(value: float, bad: bool) -> str:
    return f"**{value:.2f}x**" if bad else f"{value:,.1f}x"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="", help="only the jobs whose titles match this expression")
    pattern = parser.parse_args().pattern
    warnings.simplefilter("ignore")  # about runs too short to converge
    pyplot.switch_backend("agg")
    small, large = measure(1, pattern), measure(10, pattern)
    titles = "Job", "Large input", "Small, ms", "Large, ms", "Growth"
    print_header(*titles, "Peer", "Peer small, ms", "Peer large, ms", "Gain, small", "Gain, large")
    for title in small:
        both = one, ten = small[title], large[title]
        cells = [*(f"{1000 * t.ours:,.2f}" for t in both), ratio(ten.ours / one.ours, ten.ours > 12 * one.ours)]
        peer = [f"{1000 * t.theirs:,.2f}" if t.theirs else "" for t in both]
        gains = [ratio(t.theirs / t.ours, t.theirs < t.ours) if t.theirs else "" for t in both]
        print_row(title, ten.size, *cells, ten.peer, *peer, *gains)


if __name__ == "__main__":
    main()
