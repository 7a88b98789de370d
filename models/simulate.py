"""Writes the gallery's synthetic data beside this file, from the parameter values in README.md."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr


def occupancy(rng: np.random.Generator, sites: int = 150) -> dict[str, object]:
    forest, visits = rng.normal(size=sites).round(2), rng.integers(3, 6, sites)
    present = rng.random(sites) < expit(0.3 + 1.2 * forest)
    return {"forest": forest, "visits": visits, "detections": rng.binomial(visits, 0.4 * present)}


def signal_detection(rng: np.random.Generator, people: int = 30, trials: int = 60) -> dict[str, object]:
    sensitivity, bias = rng.normal(1.5, 0.5, people), rng.normal(0.2, 0.3, people)
    return {
        "hits": rng.binomial(trials, ndtr(sensitivity / 2 - bias)),
        "signal.trials": trials,
        "false.alarms": rng.binomial(trials, ndtr(-sensitivity / 2 - bias)),
        "noise.trials": trials,
    }


def meta_analysis(rng: np.random.Generator, trials: int = 16) -> dict[str, object]:
    size, baseline, effect = rng.integers(60, 600, trials), rng.normal(-1.2, 0.5, trials), rng.normal(-0.5, 0.3, trials)
    return {
        "control.events": rng.binomial(size, expit(baseline)),
        "control.size": size,
        "treated.events": rng.binomial(size, expit(baseline + effect)),
        "treated.size": size,
    }


def survival(rng: np.random.Generator, patients: int = 160) -> dict[str, object]:
    treated, follow_up = np.arange(patients) % 2, rng.uniform(2, 6, patients).round(2)
    time = ((rng.exponential(size=patients) / np.exp(-1.5 - 0.7 * treated)) ** (1 / 1.4)).round(3)
    censored = time > follow_up
    return {
        "treated": treated,
        "follow.up": follow_up,
        "censored": 1 * censored,
        "time": np.where(censored, np.nan, time),
    }


if __name__ == "__main__":
    for make in occupancy, signal_detection, meta_analysis, survival:
        path = Path(__file__).with_name(f"{make.__name__}_synthetic.csv")
        pd.DataFrame(make(np.random.default_rng(1))).to_csv(path, index=False, na_rep="NA")
