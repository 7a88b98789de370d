"""Race pyjags_lite against PyMC with nutpie, and print a Markdown table. Needs `pip install pymc nutpie`, not JAGS.

Both get two chains, two cores, and the case's numbers of warm-up iterations and draws. Our time runs from the model's
text, compilation included; nutpie's leaves its compilation out. nutpie runs with a diagonal and with a low-rank metric,
and is credited with the better. The score is the worst monitored column's bulk effective draws a second, with at most
one to a draw. The status is 1 if either side's posterior differs from the reference.
"""

import argparse
import os
import re
import sys
import time
from dataclasses import replace
from typing import Any

import numpy as np
import nutpie
import pymc as pm
from case_folders import CHAINS, Case
from common import HERE, load_runtime, output_of, print_header, print_row
from judge import Run, disagreement, worst_ess
from pymc_ports import PORTS
from scipy import stats

# These depend on simulated counts, which a PyMC user draws after sampling. Neither side computes them.
PREDICTIVE = {"fit", "fit.new", "bpv"}


def parts(column: str) -> tuple[str, tuple[int, ...]]:
    """A coda column's variable, and its subscripts from 0."""
    variable, _, subscripts = column.partition("[")
    return variable, tuple(int(number) - 1 for number in re.findall(r"\d+", subscripts))


def run_nutpie(compiled: Any, case: Case, columns: list[str], seed: int, metric: str) -> Run:
    counts = {"draws": case.n_iter, "tune": case.n_adapt + case.n_burnin, "chains": CHAINS, "cores": CHAINS}
    options = {"low_rank_modified_mass_matrix": metric == "low_rank", "save_warmup": False, "progress_bar": False}
    started = time.perf_counter()
    trace = nutpie.sample(compiled, **counts, **options, seed=seed)
    seconds = time.perf_counter() - started
    draws = [trace.posterior[variable].to_numpy()[:, :, *index] for variable, index in map(parts, columns)]
    return Run(columns, np.stack(draws, axis=-1), seconds)


def race(name: str, seed: int, form: dict[str, bool]) -> float | None:
    """Print a row, and return our gain in effective draws a second, unless either side was wrong."""
    case = Case.load(name)
    case = replace(case, monitor=[variable for variable in case.monitor if variable not in PREDICTIVE])
    reference = {column: entry for column, entry in case.reference().items() if column not in PREDICTIVE}
    started = time.perf_counter()
    with pm.Model() as model:
        PORTS[name](case.data(), **form)
    compiled = nutpie.compile_pymc_model(model, var_names={parts(column)[0] for column in reference})
    compiling = time.perf_counter() - started
    runs = {metric: run_nutpie(compiled, case, list(reference), seed, metric) for metric in ("diag", "low_rank")}
    runs["ours"] = case.run_ours(seed)
    ess = {side: worst_ess(run) for side, run in runs.items()}
    rate = {side: ess[side] / run.seconds for side, run in runs.items()}
    best = max("diag", "low_rank", key=rate.__getitem__)
    for side in best, "ours":
        if problem := disagreement(runs[side], reference):
            print_row(name, f"{side} is wrong: {problem}", *[""] * 8)
            return None
    cells = [(f"{runs[side].seconds:.2f}", f"{ess[side]:,.0f}", f"{rate[side]:,.0f}") for side in (best, "ours")]
    gain = rate["ours"] / rate[best]
    print_row(name, best, f"{compiling:.0f}", *cells[0], *cells[1], f"{gain:.1f}x")
    return gain


def fill_cache(names: list[str]) -> None:
    """The samplers are compiled once after installing. Another process does that, so no model's kernels stay here."""
    runs = f"from case_folders import Case; [Case.load(name).run_ours(0) for name in {names}]"
    output_of(sys.executable, "-c", runs, env=os.environ | {"PYTHONPATH": str(HERE)})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(PORTS), help=f"of {', '.join(PORTS)} (default: all)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--centred", action=argparse.BooleanOptionalAction, help="override each port's form")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(PORTS):
        parser.error(f"there is no port of {unknown.pop()}")
    form = {} if options.centred is None else {"centred": options.centred}
    fill_cache(options.cases)
    load_runtime()
    print(f"PyMC {pm.__version__}, nutpie {nutpie.__version__}")
    sides = [f"{side}, {unit}" for side in ("nutpie", "Ours") for unit in ("s", "ESS", "ESS/s")]
    print_header("Case", "Metric", "Compiling (not counted), s", *sides, "Gain in ESS/s")
    gains = [gain for name in options.cases if (gain := race(name, options.seed, form))]
    if gains:
        print_row(f"**Geometric mean of {len(gains)}**", *[""] * 8, f"{stats.gmean(gains):.1f}x")
    return int(len(gains) < len(options.cases))


if __name__ == "__main__":
    sys.exit(main())
