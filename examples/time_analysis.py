"""CPU seconds of each analysis of Model 1 on synthetic data, with 4,000 kept draws.

Usage: python examples/time_analysis.py [numbers of observations]
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from pyjags_lite import jags_model

MODEL = Path(__file__).resolve().parent.parent / "models" / "ern_model1.bug"
CALLS = {
    "loo": {},
    "waic": {},
    "dic": {},
    "predict": {},
    "to_arviz": {"log_likelihood": True, "predictive": True, "observed": True},
    "log_marginal_likelihood": {},
}


def seconds(n: int) -> dict[str, float]:
    x, noise = np.random.default_rng(1).normal(size=(2, n))
    samples = jags_model(MODEL, {"ern": 0.3 * x + noise, "anxiety": x, "n": n}, seed=1).sample()
    taken = {}
    for name, arguments in CALLS.items():
        began = time.process_time()
        getattr(samples, name)(**arguments)
        taken[name] = time.process_time() - began
    return taken


if __name__ == "__main__":
    seconds(50)  # pays for the imports
    print(pd.DataFrame({n: seconds(int(n)) for n in sys.argv[1:] or (100, 1000, 10_000)}).round(2))
