"""Write a case's reference.json from four long chains of JAGS. Needs R with rjags and jsonlite."""

import argparse
import json
from dataclasses import replace

from case_folders import Case
from judge import describe, worst_ess


def record(case: Case, longer: int) -> None:
    case = replace(case, n_burnin=case.n_burnin * min(longer, 3), n_iter=case.n_iter * longer)
    run = case.run_jags(seed=9999, modules=case.modules, chains=4)
    source = f"JAGS 4.3 through rjags coda.samples, 4 chains of {case.n_iter} iterations"
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(describe(x))}" for name, x in run.columns())
    (case.folder / "reference.json").write_text(f'{{"source": "{source}", "columns": {{\n{lines}\n}}}}\n')
    print(f"{case.folder.name}: the worst column has {worst_ess(run):,.0f} effective draws")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", help="names or folders")
    parser.add_argument("--longer", type=int, default=10, help="times the case's own n_iter (default: 10)")
    options = parser.parse_args()
    for name in options.cases:
        record(Case.load(name), options.longer)
