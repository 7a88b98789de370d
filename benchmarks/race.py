"""Race pyjags_lite against JAGS, and print a Markdown table. Needs R with rjags and jsonlite.

Both get two chains, two cores and the case's iterations, and are timed from the model's text to draws in memory.
The score is the worst monitored column's effective draws a second. JAGS runs with and without its glm module, and is
credited with the better. The status is 1 if any of our posteriors differs from the reference.
"""

import argparse
import contextlib
import sys

import numpy as np
from case_folders import Case, case_names
from common import load_runtime, print_header
from judge import Run, disagreement, worst_ess
from scipy import stats

from pyjags_lite import JagsError


def best_of_jags(case: Case, seed: int) -> Run:
    plain = [module for module in case.modules if module != "glm"]
    runs = [case.run_jags(seed, plain)]
    with contextlib.suppress(RuntimeError):  # the glm module fails on some valid models
        runs.append(case.run_jags(seed, [*plain, "glm"]))
    return max(runs, key=lambda run: worst_ess(run) / run.seconds)


def race(case: Case, seed: int, samplers: str) -> tuple[float, float] | None:
    """Print a row, and return our gains in time and in effective draws a second, unless we were wrong."""
    theirs = best_of_jags(case, seed)
    their_ess = worst_ess(theirs)
    row = f"| {case.folder.name} | {theirs.seconds:.2f} | {their_ess:,.0f} |"
    try:
        ours = case.run_ours(seed, samplers)
    except JagsError as error:
        print(f"{row} failed: {str(error).splitlines()[0]} | | | |", flush=True)
        return None
    if problem := disagreement(ours, case.reference()):
        print(f"{row} wrong: {problem} | | | |", flush=True)
        return None
    our_ess = worst_ess(ours)
    time_gain = theirs.seconds / ours.seconds
    gain = time_gain * our_ess / their_ess
    print(f"{row} {ours.seconds:.2f} | {our_ess:,.0f} | {time_gain:.1f}x | {gain:.1f}x |", flush=True)
    return time_gain, gain


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=case_names(), help="names or folders (default: all)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--samplers", choices=("auto", "gibbs"), default="auto")
    options = parser.parse_args()
    cases = [Case.load(name) for name in options.cases]
    load_runtime()
    print_header("Case", "JAGS, s", "JAGS, ESS", "Ours, s", "Ours, ESS", "Gain in time", "Gain in ESS/s")
    gains = [gain for case in cases if (gain := race(case, options.seed, options.samplers))]
    if gains:
        for title, (time_gain, gain) in ("Geometric mean", stats.gmean(gains)), ("Worst", np.min(gains, axis=0)):
            print(f"| **{title} of {len(gains)}** | | | | | {time_gain:.1f}x | {gain:.1f}x |")
    return int(len(gains) < len(cases))


if __name__ == "__main__":
    sys.exit(main())
