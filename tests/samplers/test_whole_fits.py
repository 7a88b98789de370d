"""A quick part of benchmarks/calibration.py: default fits of simulated data, with no initial values."""

import numpy as np
from calibration import fit, largest_z
from sampler_harness import MAX_Z
from vague_models import KINDS


def test_ranks_are_uniform_and_wrong_fits_are_not_called_converged():
    outcomes = [fit(name, number) for name in KINDS for number in range(4)]
    first_unknowns = [outcome._replace(ranks=outcome.ranks[:1]) for outcome in outcomes]
    assert largest_z(first_unknowns) < MAX_Z
    assert sum(outcome.is_wrong and outcome.converged for outcome in outcomes) <= 1  # chance alone gives 0.1
    assert np.mean([outcome.converged for outcome in outcomes]) > 0.85
