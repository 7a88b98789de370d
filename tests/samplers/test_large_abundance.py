"""Sums over counts, and their redraws, where the mass is far above the least possible count."""

import numpy as np
import pytest
from sampler_harness import Calibration, assert_same_law, fit
from scipy import special, stats

from pyjags_lite.native.definitions import RoutineCall
from pyjags_lite.native.evaluate import Evaluation
from pyjags_lite.native.memory import State

CODE = "N ~ dpois(l)  for (j in 1:length(y)) { y[j] ~ dbin(p, N) }"
CASES = [(40, 0.02, 1), (60, 0.3, 3), (130, 0.5, 3), (120, 0.01, 2), (400, 0.9, 40), (3000, 0.5, 3), (1e6, 0.2, 5)]


def exact(mean, p, surveys):
    y = np.random.default_rng(1).binomial(int(mean), p, surveys)
    counts = np.arange(max(y.max(), mean - 15 * mean**0.5) // 1, mean + 30 * mean**0.5)
    logs = stats.poisson.logpmf(counts, mean) + stats.binom.logpmf(y[:, None], counts, p).sum(axis=0)
    return {"l": mean, "p": p, "y": y}, counts, logs


@pytest.mark.parametrize("case", CASES)
def test_the_redraw(case):
    data, counts, logs = exact(*case)
    draws = fit(CODE, data, "auto", "summed out").sample("N", 100_000).column("N")
    assert_same_law("N", draws, counts, special.softmax(logs), quantiles=(0.002, 0.05, 0.15, 0.5, 0.85, 0.95, 0.998))


@pytest.mark.parametrize("case", CASES)
def test_the_sum_and_its_derivative(case):
    data, counts, logs = exact(*case)
    chains = fit(CODE, data, "auto", "summed out", n_chains=1)._runner.chains
    summed, state = chains.plan.summed, State(chains.joint.graph.space.slots)
    (call,) = [step for step in summed.steps if isinstance(step, RoutineCall)]
    Evaluation(summed.steps).run(state)
    log_sum, mean = state.values[call.written]
    y, lowest = data["y"], data["y"].max()
    first = stats.poisson.logpmf(lowest, data["l"]) + stats.binom.logpmf(y, lowest, data["p"]).sum()
    log_sum -= state.values[call.inputs[0]] * lowest
    assert log_sum == pytest.approx(special.logsumexp(logs) - first, rel=1e-12, abs=1e-10)
    assert mean == pytest.approx(special.softmax(logs) @ counts, rel=1e-11)


def test_the_joint_distribution():
    def simulate(generator, replicates):
        mean = generator.gamma(20, 20, replicates)
        counts = generator.poisson(mean)
        return {"l": mean, "N": counts}, {"y": generator.binomial(counts[:, None], 0.3, (replicates, 2))}

    code = "l[r] ~ dgamma(20, 0.05)  N[r] ~ dpois(l[r])  for (j in 1:2) { y[r, j] ~ dbin(0.3, N[r]) }"
    Calibration(code, simulate, auto="summed out", thin=2).check("auto")
