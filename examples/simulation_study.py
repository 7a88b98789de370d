"""A simulation study on Dask: how often does a 90% interval for a logistic slope cover the truth?

Run it as ``python examples/simulation_study.py [number of synthetic data sets]``. It needs ``pyjags-lite[dask]``.
To use a real cluster, give ``Client`` its scheduler's address.
"""

import sys

import numpy as np
import pandas as pd
from dask.distributed import Client

from pyjags_lite import Samples, fit_many

MODEL = """
model {
  intercept ~ dnorm(0, 0.1)
  slope ~ dnorm(0, 0.1)
  for (i in 1:length(y)) {
    y[i] ~ dbern(ilogit(intercept + slope * x[i]))
  }
}
"""
TRUE_SLOPE, ROWS = 0.8, 100


def synthetic_data(rng: np.random.Generator) -> dict[str, np.ndarray]:
    x = rng.normal(size=ROWS)
    return {"x": x, "y": rng.random(ROWS) < 1 / (1 + np.exp(-TRUE_SLOPE * x))}


def slope_summary(samples: Samples) -> pd.Series:
    """Runs on the worker, so that a row comes back in place of all the draws."""
    return samples.summary(prob=0.9).loc["slope"]


def main(n_datasets: int = 200) -> None:
    rng = np.random.default_rng(1)
    datasets = [synthetic_data(rng) for _ in range(n_datasets)]
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        fits = pd.DataFrame(fit_many(MODEL, datasets, "slope", seed=1, summarise=slope_summary, executor=client))
    covered = (fits["hdi_low"] < TRUE_SLOPE) & (TRUE_SLOPE < fits["hdi_high"])
    print(f"{n_datasets} synthetic data sets of {ROWS} rows, with a true slope of {TRUE_SLOPE}")
    print(f"bias      {fits['mean'].mean() - TRUE_SLOPE:6.3f} (standard error {fits['mean'].sem():.3f})")
    print(f"coverage  {covered.mean():6.3f} (standard error {covered.sem():.3f})")
    print(f"largest R-hat {fits['r_hat'].max():.3f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
