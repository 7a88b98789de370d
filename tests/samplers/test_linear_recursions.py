"""Conjugacy is seen through a linear recursion, and is declined through any other."""

import numpy as np
import pytest
from judge import ess

from pyjags_lite import jags_model

Y = np.array([0.8, -0.3, 1.9, 1.1])
WALK = """model {{
  x[1] <- 0.5
  for (t in 1:4) {{ r[t] ~ dnorm(0, 1)  x[t + 1] <- {carried} + 2 * r[t]  y[t] ~ dnorm(x[t + 1], 1) }}
}}"""


@pytest.mark.parametrize(
    ("carried", "carry", "conjugate"), [("0.7 * x[t]", lambda x: 0.7 * x, True), ("abs(x[t])", np.abs, False)]
)
def test_shocks_of_a_recursion_match_quadrature(carried, carry, conjugate):
    model = jags_model(WALK.format(carried=carried), {"y": Y}, n_chains=2, seed=1, samplers="gibbs")
    assert ("slice" not in set(model.samplers()["method"])) == conjugate
    grid = np.linspace(-12, 12, 1201)

    def move(x):
        return np.exp(-0.5 * ((grid - carry(np.asarray(x))[..., None]) / 2) ** 2)

    later = np.ones_like(grid)
    for y in Y[:0:-1]:
        later = move(grid) @ (np.exp(-0.5 * (y - grid) ** 2) * later)
    weights = move(0.5) * np.exp(-0.5 * (Y[0] - grid) ** 2) * later
    draws = model.sample("r[1]", 40_000).to_dataframe().to_numpy().reshape(2, -1)
    for power in (1, 2):
        exact, found = np.average(((grid - carry(0.5)) / 2) ** power, weights=weights), draws**power
        assert ess(found) > 3000
        assert abs(found.mean() - exact) < 5 * found.std() / np.sqrt(ess(found))
