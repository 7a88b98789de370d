"""Chains of states that contradict the data at first are drawn whole, with no search."""

import numpy as np
import pytest

from pyjags_lite import Model
from pyjags_lite.samplers.repair import Repair

ALIVE = """z[i, 1] <- 1
  for (t in 2:T) { z[i, t] ~ dbern(phi * z[i, t - 1])  y[i, t] ~ dbern(0.3 * z[i, t]) }"""
STAGES = """z[i, 1] <- 1
  for (t in 2:T) { z[i, t] ~ dcat(move[z[i, t - 1], ])  y[i, t] ~ dbern(0.3 * phi * (z[i, t] == 1)) }"""
MOVE = np.array([[1, 1, 0], [0, 1, 1], [0, 0, 1]])


def model_and_last_sightings(body, years):
    last = 1 + np.arange(50) % (years - 1)
    data = {"y": 1 * (np.arange(years) == last[:, None]), "T": years} | ({"move": MOVE} if body is STAGES else {})
    return Model(f"model {{ phi ~ dunif(0, 1)  for (i in 1:50) {{ {body} }} }}", data, n_chains=2, seed=1), last


@pytest.mark.parametrize("years", [10, 100])
@pytest.mark.parametrize("body", [ALIVE, STAGES], ids=["alive", "stages"])
def test_histories_need_no_search(body, years, monkeypatch):
    monkeypatch.delattr(Repair, "sweep")
    model, last = model_and_last_sightings(body, years)
    model.initialize()
    for state in model.state():
        assert (state["z"][:, 1:][np.arange(1, years) <= last[:, None]] == 1).all()


def test_given_states_are_kept():
    model, last = model_and_last_sightings(ALIVE, 10)
    given = np.full((50, 10), np.nan)
    given[::2, 9] = 1
    given[(last < 8) & (np.arange(50) % 2 == 1), 8] = 0
    model.initialize({"z": given})
    for state in model.state():
        np.testing.assert_array_equal(state["z"][~np.isnan(given)], given[~np.isnan(given)])


def test_a_replicate_of_counts_takes_no_part():
    code = """model { p ~ dunif(0, 1)
      for (i in 1:3) { N[i] ~ dpois(2)  n[i] ~ dbin(p, N[i])  again[i, 1:3] ~ dmulti(c(p, 1, 1), n[i]) } }"""
    model = Model(code, {"n": [9, 7, 8]}, n_chains=1, seed=1)
    model.initialize()
    assert (model.state()[0]["N"] >= [9, 7, 8]).all()
