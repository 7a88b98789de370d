"""Simulation-based calibration of whole default fits, one small model at a time and with no initial values.

The rank of each simulated unknown among its draws should be uniform (Talts et al. 2018). z is the largest of Neyman's
smooth statistics, which are standard normal then. A fit is wrong if a simulated value lies outside all of its draws,
which also happens by chance in about one fit in 500.
"""

import argparse
import warnings
import zlib
from typing import NamedTuple

import numpy as np
from common import print_header, print_row
from scipy.special import eval_legendre
from vague_models import KINDS

from pyjags_lite import jags_model


class Outcome(NamedTuple):
    ranks: np.ndarray  # between 0 and 1, for each unknown
    is_wrong: bool
    converged: bool


def simulated(name: str, number: int) -> tuple[dict, dict]:
    generator = np.random.default_rng([zlib.crc32(name.encode()), number])
    while not (found := KINDS[name].simulate(generator)):
        pass
    return found


def fit(name: str, number: int) -> Outcome:
    truth, data = simulated(name, number)
    with warnings.catch_warnings(action="ignore"):
        samples = jags_model(KINDS[name].code, data, seed=number).sample(list(truth))
    draws, values = np.array([samples.column(name).ravel() for name in truth]), np.array([*truth.values()])[:, None]
    below, ties = (draws < values).sum(axis=1), (draws == values).sum(axis=1)
    ranks = (below + np.random.default_rng(number).random(len(truth)) * (ties + 1)) / (draws.shape[1] + 1)
    is_outside = ((below + ties == 0) | (below == draws.shape[1])).any()
    return Outcome(ranks, bool(is_outside), bool(samples.convergence()))


def largest_z(outcomes: list[Outcome]) -> float:
    ranks = np.array([outcome.ranks for outcome in outcomes])
    degrees = np.arange(1, 5)[:, None, None]
    return abs((eval_legendre(degrees, 2 * ranks - 1) * np.sqrt((2 * degrees + 1) / len(ranks))).sum(axis=1)).max()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    parser.add_argument("--fits", type=int, default=100, help="of each kind")
    parser.add_argument("--first", type=int, default=0, help="the number, and seed, of the first")
    arguments = parser.parse_args()
    print_header("Kind", "Fits", "Largest z", "Called converged", "Wrong", "Wrong and called converged")
    for name in arguments.kinds:
        outcomes = [fit(name, arguments.first + number) for number in range(arguments.fits)]
        counts = np.sum([(one.converged, one.is_wrong, one.converged and one.is_wrong) for one in outcomes], axis=0)
        print_row(name.replace("_", " "), len(outcomes), f"{largest_z(outcomes):.1f}", *counts)


if __name__ == "__main__":
    main()
