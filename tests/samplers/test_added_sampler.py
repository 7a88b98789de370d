"""The sampler that CONTRIBUTING.md walks through."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from sampler_harness import Calibration, Exact, WrongPosterior, between, fit
from scipy import stats

from pyjags_lite.samplers import planner

(SOURCE,) = re.findall(r"(?s)```python\n(.*?)```", (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text("utf-8"))
CASE = Exact(
    "a ~ dbern(0.3)  b ~ dbern(0.2 + 0.5 * a)  m ~ dnorm(0, 1)  y ~ dnorm(m + a + 2 * b, 1)",
    {"y": 2.2},
    {"a": np.arange(2), "b": np.arange(2), "m": between(-6, 6)},
    lambda a, b, m: (
        stats.bernoulli.logpmf(a, 0.3)
        + stats.bernoulli.logpmf(b, 0.2 + 0.5 * a)
        - (m**2 + (2.2 - m - a - 2 * b) ** 2) / 2
    ),
    gibbs="a: flip; b: flip; m: conjugate",
    n_iter=300_000,
)


@pytest.fixture
def add(tmp_path, monkeypatch):
    def added(source):
        (path := tmp_path / "flips.py").write_text(source, "utf-8")
        monkeypatch.setattr(planner, "GIBBS_PASSES", [runpy.run_path(path)["flip_binary_nodes"], *planner.GIBBS_PASSES])

    return added


def simulate(generator, count):
    p = generator.beta(2, 2, count)
    z = generator.binomial(1, p[:, None], (count, 3))
    return {"p": p, "z": z}, {"y": generator.normal(z.sum(axis=1))}


def test_it_is_exact(add):
    add(SOURCE)
    CASE.check("gibbs")
    code = "p[r] ~ dbeta(2, 2)  for (k in 1:3) { z[r, k] ~ dbern(p[r]) }  y[r] ~ dnorm(sum(z[r, ]), 1)"
    Calibration(code, simulate, gibbs="z: flip").check("gibbs")
    table = fit(CASE.code, CASE.data, "gibbs").samplers(explain=True)
    assert table[table.method == "not flip"].nodes.tolist() == ["m"]


def test_a_planted_bug_is_caught(add):
    add(SOURCE.replace("< exponential(state)", "< 1.2 * exponential(state)"))
    with pytest.raises(WrongPosterior):
        CASE.check("gibbs")
