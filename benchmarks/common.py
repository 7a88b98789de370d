"""What the scripts share: a model of any size, other processes, and Markdown tables."""

import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from pyjags_lite import jags_model

HERE = Path(__file__).resolve().parent
LOGISTIC = """model {
  for (i in 1:N) {
    y[i] ~ dbern(p[i])
    logit(p[i]) <- a[group[i]] + inprod(X[i, ], beta)
  }
  for (j in 1:J) { a[j] ~ dnorm(mu, pow(sigma, -2)) }
  for (k in 1:4) { beta[k] ~ dnorm(0, 0.01) }
  mu ~ dnorm(0, 0.01)
  sigma ~ dunif(0, 10)
}
"""


def logistic_data(rows: int) -> dict[str, np.ndarray]:
    """Synthetic data for LOGISTIC: 4 predictors and 100 rows a group, in random order."""
    rng, groups = np.random.default_rng(1), rows // 100
    group, x = rng.permutation(rows) % groups, rng.normal(size=(rows, 4))
    y = rng.logistic(size=rows) < rng.normal(size=groups)[group] + x @ [0.5, -0.3, 0.2, 0.0]
    data = {"N": rows, "J": groups, "X": x, "group": group + 1, "y": y}
    return {name: np.array(value, dtype=float) for name, value in data.items()}


def load_runtime() -> None:
    """Run a small model. Loading the runtime is start-up, which is not timed for R either."""
    jags_model("model { x ~ dexp(1); y ~ dnorm(x, 1) }", data={"y": 1}, n_adapt=10).sample("x")


def seconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def output_of(*command: object, env: dict[str, str] | None = None) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, env=env)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} failed: {done.stderr.strip() or done.stdout.strip()}")
    return done.stdout


def rscript(script: str, *arguments: object) -> str:
    if not shutil.which("Rscript"):
        sys.exit("Rscript was not found. On Debian: apt-get install jags r-cran-rjags r-cran-jsonlite")
    return output_of("Rscript", HERE / script, *arguments)


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|---|" + "---:|" * (len(titles) - 1))
