"""Column names, their order and iteration numbers, against what record_layout.R recorded from rjags."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from pyjags_lite import coda_samples, jags_model

HERE = Path(__file__).parent
CALLS = json.loads((HERE / "layout.json").read_text())["calls"]


@pytest.fixture(scope="module")
def results():
    """The calls continue one model, as they did in R."""
    model, found = jags_model(HERE / "layout.bug", {"y": 0.5}, n_chains=2, seed=1), []
    for call in CALLS:
        model.update(call["burnin"])
        found.append((coda_samples(model, call["monitor"], call["n_iter"], call["thin"]), model.iteration))
    return found


@pytest.mark.parametrize("number", range(len(CALLS)), ids=[" ".join(call["monitor"]) for call in CALLS])
def test_layout(results, number):
    call, (samples, counter) = CALLS[number], results[number]
    assert list(samples.to_dataframe().columns) == call["columns"]
    assert (samples.iterations.tolist(), counter) == (call["iterations"], call["counter"])
    for value, constant in zip(samples.draws[0, 0], call["constants"], strict=True):
        assert constant in (None, value)


def test_the_deviance_has_all_its_constants(results):
    samples, _ = results[-1]
    np.testing.assert_allclose(samples["deviance"], -2 * stats.norm.logpdf(0.5, samples["a"]))
