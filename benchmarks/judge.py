"""Judges draws against a reference posterior. It uses none of pyjags_lite's own diagnostics, which are on trial too."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import fft, special, stats

Z_LIMIT = 5.0
LEAST_ESS = 400  # with fewer effective draws, a check could not see an error
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


@dataclass
class Run:
    names: list[str]
    draws: np.ndarray  # (chain, draw, column)
    seconds: float

    def columns(self) -> list[tuple[str, np.ndarray]]:
        return list(zip(self.names, np.moveaxis(self.draws, 2, 0), strict=True))


def ess(x: np.ndarray) -> float:
    """The split-chain effective sample size of x (chain, draw) by Geyer's rule, at most the number of draws."""
    n = x.shape[1] // 2
    x = np.concatenate([x[:, :n], x[:, -n:]])
    if np.ptp(x) == 0:
        return float(x.size)
    size = fft.next_fast_len(2 * n)
    power = np.abs(fft.rfft(x - x.mean(1, keepdims=True), size)) ** 2
    autocovariance = fft.irfft(power, size)[:, :n].mean(0) / n
    rho = 1 - (autocovariance[0] - autocovariance) / (autocovariance[0] + x.mean(1).var(ddof=1))
    pairs = rho[: n - n % 2].reshape(-1, 2).sum(1)
    pairs = np.minimum.accumulate(pairs[: np.argmax(np.append(pairs, 0) <= 0)])
    return x.size / max(2 * pairs.sum() - 1, 1)


def worst_ess(run: Run) -> float:
    """The rank-normalised effective sample size of the worst column."""

    def normal_scores(x: np.ndarray) -> np.ndarray:
        return special.ndtri((stats.rankdata(x).reshape(x.shape) - 0.375) / (x.size + 0.25))

    return min(ess(normal_scores(x)) for _, x in run.columns())


def estimate(x: np.ndarray) -> tuple[float, float]:
    """The mean of x and its Monte Carlo standard error."""
    x = x.astype(float)
    return float(x.mean()), float(x.std() / np.sqrt(ess(x)))


def describe(x: np.ndarray) -> dict[str, Any]:
    """A column's entry in a reference: its moments, and its CDF at up to five cuts that lie between drawn values."""
    values = np.unique(x)
    at = np.unique(np.searchsorted(values, np.quantile(x, _QUANTILES)))
    at = np.unique(np.minimum(at, len(values) - 2)) if len(values) > 1 else at[:0]
    cuts = (values[at] + values[at + 1]) / 2 if np.ptp(x) > 1e-9 * np.abs(x).max() else []
    mean, mcse = estimate(x)
    cdf = [[float(cut), *estimate(x <= cut)] for cut in cuts]
    return {"mean": mean, "mcse": mcse, "sd": float(x.std()), "ess": round(ess(x)), "cdf": cdf}


def worst_z(run: Run, reference: dict[str, Any]) -> tuple[float, str]:
    """The largest gap to the reference's columns, in joint Monte Carlo standard errors, and where it is."""
    if run.names != list(reference):
        return np.inf, "the columns' names or order"
    if not np.isfinite(run.draws).all():
        return np.inf, "draws that are not finite"
    gaps = []
    for name, x in run.columns():
        # Our error has a floor of independent sampling, so a rare event that was never drawn is no gap.
        theirs, (mean, mcse) = reference[name], estimate(x)
        error = np.hypot(max(mcse, theirs["sd"] / np.sqrt(x.size)), theirs["mcse"]) + 1e-9 * (1 + abs(mean))
        gaps.append((abs(mean - theirs["mean"]) / error, f"the mean of {name}"))
        for cut, p, p_error in theirs["cdf"]:
            if min(p, 1 - p) >= 0.01:
                share, mcse = estimate(x <= cut)
                error = np.hypot(max(mcse, np.sqrt(p * (1 - p) / x.size)), p_error)
                gaps.append((abs(share - p) / error, f"P({name} <= {cut:.4g})"))
    return max(gaps)


def disagreement(run: Run, reference: dict[str, Any]) -> str | None:
    """Where a raced run differs from the reference, if it does. Few draws misjudge their own error, so get leeway."""
    z, where = worst_z(run, reference)
    return f"z is {z:.1f} for {where}" if z > (Z_LIMIT if worst_ess(run) >= LEAST_ESS else 2 * Z_LIMIT) else None
