"""Large models, start-up and parallel chains beside JAGS, as Markdown tables. Needs Linux, and R with rjags.

rows    A random-intercept logistic regression on synthetic data: one chain, samplers="gibbs", n_adapt=0. Each figure is
        from a fresh process with a warm cache, after a small model of another kind has run. Memory is the peak beyond
        the imports, so it counts the data, and the runtime that the small model loaded.
start   The report's Model 1 as a whole process, against the same steps under Rscript. Medians of five runs, but one run
        with the empty cache.
chains  Two chains against one, with samplers="gibbs". Medians of three runs. JAGS gets a process for each chain, and
        fewer iterations.
"""

import argparse
import json
import os
import re
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
from case_folders import Case
from common import HERE, LOGISTIC, load_runtime, logistic_data, output_of, print_header, print_row, rscript, seconds

from pyjags_lite import Model, jags_model


class Cost(NamedTuple):
    ready: float
    sweep: float
    megabytes: float
    runtime_megabytes: float

    def cells(self) -> list[str]:
        return [f"{self.ready:.2f}", f"{1000 * self.sweep:,.1f}", *(f"{size:,.0f}" for size in self[2:])]

    def over(self, other: Cost) -> list[str]:
        return [f"{mine / theirs:.1f}x" for mine, theirs in zip(self[:3], other[:3], strict=True)] + [""]


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(folder: Path) -> Cost:
    """Our side of scale.R. It must be the first thing that its process does."""
    imports = megabytes("VmRSS")
    load_runtime()
    runtime = megabytes("VmRSS") - imports
    data = {name: np.fromfile(folder / name).squeeze() for name in ("N", "J", "X", "group", "y")}
    data["X"] = data["X"].reshape(-1, 4)
    built: list[Model] = []
    ready = seconds(lambda: built.append(jags_model(LOGISTIC, data, n_chains=1, n_adapt=0, seed=1, samplers="gibbs")))
    sweeps = max(20, int(1e7 / data["N"]))  # from the very first, so that work put off until then is counted
    sweep = seconds(lambda: built[0].update(sweeps)) / sweeps
    return Cost(ready, sweep, megabytes("VmHWM") - imports, runtime)


def costs(rows: int, jags_modules: list[list[str]]) -> list[Cost]:
    """Our cost, then that of JAGS with each list of modules."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "model.bug").write_text(LOGISTIC)
        for name, value in logistic_data(rows).items():
            value.tofile(Path(scratch, name))
        outputs = [output_of(sys.executable, __file__, "--measure", scratch)]
        outputs += [rscript("scale.R", scratch, *modules) for modules in jags_modules]
    return [Cost(*json.loads(output.splitlines()[-1])) for output in outputs]


def many_rows(sizes: list[int], most_jags_rows: int, glm: bool) -> None:
    costs(min(sizes), [])  # fills the cache
    print_header("Logistic regression", "Ready, s", "Sweep, ms", "Peak memory, MB", "Of which runtime, MB")
    ours = []
    for rows in sizes:
        modules = [[], ["glm"]] if glm else [[]]
        mine, *theirs = costs(rows, modules if rows <= most_jags_rows else [])
        ours.append(mine)
        print_row(f"{rows:,} rows, ours", *mine.cells())
        for title, cost in zip(("JAGS", "JAGS with glm"), theirs, strict=False):
            print_row(f"{rows:,} rows, {title}", *cost.cells())
        if theirs:
            print_row("**JAGS's best over ours**", *Cost(*np.min(theirs, axis=0)).over(mine))
    if len(sizes) > 1:
        print_row(f"**Ours, {sizes[-1]:,} rows over {sizes[0]:,}**", *ours[-1].over(ours[0]))


def start_up() -> None:
    with tempfile.TemporaryDirectory() as cache:
        python = partial(output_of, sys.executable, env=os.environ | {"PYJAGS_LITE_CACHE": cache})
        ours = partial(python, HERE.parent / "examples" / "ern_rjags_steps.py")
        empty = seconds(ours)
        calls = {
            "Rscript with rjags": partial(rscript, "ern_rjags_steps.R", HERE.parent / "models"),
            "Ours, warm cache": ours,
            "Ours, imports alone": partial(python, "-c", "import pandas, pyjags_lite"),
        }
        times = np.median([[seconds(call) for call in calls.values()] for _ in range(5)], axis=0)
    print_header("Model 1 as a whole process", "Seconds", "Over Rscript")
    for title, taken in [*zip(calls, times, strict=True), ("Ours, empty cache", empty)]:
        print_row(title, f"{taken:.2f}", f"{taken / times[0]:.2f}x")


def two_chains() -> None:
    case = replace(Case.load("logistic-regression"), n_adapt=100, n_burnin=0, n_iter=100)
    case.run_ours(1, "gibbs")  # loads the runtime
    long = replace(case, n_iter=25_000)
    runs = {
        f"Ours, {long.n_iter:,} draws": partial(long.run_ours, 1, "gibbs"),
        f"JAGS, {case.n_iter:,} draws": partial(case.run_jags, 1, []),
    }
    print_header(case.folder.name, "One chain, s", "Two chains, s", "Two over one")
    for title, run in runs.items():
        pairs = [(run(chains=1).seconds, run(chains=2).seconds) for _ in range(3)]
        one, two = map(median, zip(*pairs, strict=True))
        print_row(title, f"{one:.2f}", f"{two:.2f}", f"{two / one:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", help="rows, start or chains (default: all)")
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000], help="the sizes to run")
    parser.add_argument("--most-jags-rows", type=int, default=100_000, help="skip JAGS, which is slow, past this")
    parser.add_argument("--glm", action="store_true", help="also run JAGS with its glm module, which takes minutes")
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(options.measure)))
        return
    rows = partial(many_rows, sorted(options.rows), options.most_jags_rows, options.glm)
    sections = {"rows": rows, "start": start_up, "chains": two_chains}
    if unknown := set(options.sections) - set(sections):
        parser.error(f"there is no section {unknown.pop()}; choose from {', '.join(sections)}")
    for name in options.sections or sections:
        sections[name]()


if __name__ == "__main__":
    main()
