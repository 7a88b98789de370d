"""Whole arrays that random subscripts choose, on any axis."""

import numpy as np
import pytest

from pyjags_lite import Model, jags_model

CODE = """model {
  a ~ dunif(0, 1)
  for (i in 1:n) {
    z[i] ~ dcat(c(1, 2))  u[i] ~ dcat(c(1, 1, 1))
    for (k in 1:8) { for (s in 1:2) { for (t in 1:3) { p[%s] <- a * k * t + s * x[i] } } }
    y[i] ~ dcat(p[%s])
    mean[i] <- sum(p[%s] * 1:8) / sum(p[%s])
  }
}"""
AXES = ["i, k, s, t", "s, t, k, i", "t, i, k, s"]


def inputs(axes, n):
    chosen = axes.replace("s", "z[i]").replace("t", "u[i]").replace("k", "1:8")
    return CODE % (axes, *[chosen] * 3), {"n": n, "x": np.arange(1, n + 1) / n, "y": 1 + np.arange(n) % 8}


@pytest.mark.parametrize("axes", AXES)
def test_they_have_their_values(axes):
    code, data = inputs(axes, 30)
    names = ["a", "z", "u", "mean", "deviance"]
    samples = jags_model(code, data, n_chains=1, n_adapt=0, seed=1).sample(names, 3)
    a, z, u, mean, deviance = (np.asarray(samples[name])[0, -1] for name in names)
    weights = a * np.outer(u, np.arange(1, 9)) + (z * data["x"])[:, None]
    weights /= weights.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(mean, weights @ np.arange(1, 9))
    np.testing.assert_allclose(deviance, -2 * np.log(weights[np.arange(30), data["y"] - 1]).sum())


@pytest.mark.parametrize("axes", AXES)
def test_memory_grows_as_the_data_do(axes):
    small, large = (Model(*inputs(axes, n), n_chains=1)._runner.chains.joint.graph.space.slots.size for n in (50, 500))
    assert large < 11 * small
