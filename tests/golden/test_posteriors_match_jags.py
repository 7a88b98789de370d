"""Each case's posterior against that of a long JAGS run, which benchmarks/record_reference.py recorded."""

from dataclasses import replace

import pytest
from case_folders import Case, case_names
from judge import LEAST_ESS, Z_LIMIT, worst_ess, worst_z

MOST_ITERATIONS = 4000  # a case's own length is what JAGS needs


def long_enough(case):
    for n_iter in (shortest := min(case.n_iter, MOST_ITERATIONS), 8 * shortest):
        run = replace(case, n_burnin=min(case.n_burnin, 500), n_iter=n_iter).run_ours(seed=1)
        if (effective := worst_ess(run)) >= LEAST_ESS:
            return run
    pytest.fail(f"only {effective:.0f} effective draws in {n_iter} iterations")


@pytest.mark.parametrize("name", case_names())
def test_posterior(name):
    case = Case.load(name)
    z, where = worst_z(long_enough(case), case.reference())
    assert z <= Z_LIMIT, where


def test_the_judge_sees_a_wrong_location_and_a_wrong_spread():
    case = Case.load("ern-model1")
    run = long_enough(case)
    centred = run.draws - run.draws.mean(axis=(0, 1))
    for change in (0.2 * centred.std(axis=(0, 1)), 0.3 * centred):
        assert worst_z(replace(run, draws=run.draws + change), case.reference())[0] > Z_LIMIT
