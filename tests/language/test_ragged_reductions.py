"""Sums and products over ranges of many lengths."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pyjags_lite import jags_model

SIZE = 20
CODE = """model {
  for (i in 1:length(w)) { x[i] ~ dnorm(1, 1)  y[i] ~ dnorm(x[i], 1) }
  for (r in 1:length(from)) {
    s[r] <- sum(w[from[r]:max(from[r], to[r])] * x[from[r]:max(from[r], to[r])])
    p[r] <- prod(x[from[r]:to[r]])
  }
  z ~ dnorm(sum(s) + p[1], 0.01)
}"""
ends = st.integers(1, SIZE)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.lists(st.tuples(ends, ends), max_size=30), st.sets(st.integers(0, SIZE - 1), max_size=SIZE - 1))
def test_they_have_their_values(ranges, observed):
    """Some ranges are empty, and some terms known."""
    ranges = [*ranges, *[(3, 3 + length) for length in range(8)]]
    w, (first, last) = np.cos(np.arange(SIZE)), np.transpose(ranges)
    data = {
        "w": w,
        "y": w,
        "z": 1,
        "from": first,
        "to": last,
        "x": [0.5 if i in observed else None for i in range(SIZE)],
    }
    samples = jags_model(CODE, data, n_chains=1, n_adapt=0, seed=1).sample(["x", "s", "p"], 3)
    x, s, p = (np.asarray(samples[name])[0, -1] for name in "xsp")
    np.testing.assert_allclose(s, [(w * x)[a - 1 : max(a, b)].sum() for a, b in ranges], atol=1e-12)
    np.testing.assert_allclose(p, [x[a - 1 : b].prod() for a, b in ranges], rtol=1e-12)


M_ARRAY = """model {
  for (t in 1:n) { phi[t] ~ dunif(0, 1)  p[t] ~ dunif(0, 1) }
  for (t in 1:n) {
    cell[t, n + 1] <- 1 - sum(cell[t, t:n])
    for (j in t:n) { cell[t, j] <- prod(phi[t:j]) * prod(1 - p[t:j]) / (1 - p[j]) * p[j] }
    for (j in 1:(t - 1)) { cell[t, j] <- 0 }
    m[t, ] ~ dmulti(cell[t, ], sum(m[t, ]))
  }
}"""


def test_an_m_array_is_no_recursion():
    """Its name is on both sides, but the steps must not multiply with the years."""
    steps = []
    for n in (20, 40):
        model = jags_model(M_ARRAY, {"n": n, "m": np.triu(np.ones((n, n + 1)))}, n_chains=1, n_adapt=0, seed=1)
        steps.append(len(model._runner.chains.joint.stored))
        samples = model.sample(["phi", "p", "cell"], 2)
        phi, p, cell = (np.asarray(samples[name])[0, -1] for name in ("phi", "p", "cell"))
        for t in range(n):
            seen = np.cumprod(phi[t:] * (1 - p[t:])) * p[t:] / (1 - p[t:])
            np.testing.assert_allclose(cell[t, t:], [*seen, 1 - seen.sum()], rtol=1e-9)
    assert max(steps) < 20


def test_a_sum_within_a_recursion():
    code = """model { a ~ dunif(0, 1)  x[1] <- a  y ~ dnorm(x[15], 1)
      for (t in 2:15) { x[t] <- a * sum(x[1:(t - 1)] / (t - 1:(t - 1))) } }"""
    samples = jags_model(code, {"y": 1}, n_chains=1, n_adapt=0, seed=1).sample("x", 2)
    x = np.asarray(samples["x"])[0, -1]
    np.testing.assert_allclose(x[1:], [x[0] * (x[:t] / np.arange(t, 0, -1)).sum() for t in range(1, 15)])
