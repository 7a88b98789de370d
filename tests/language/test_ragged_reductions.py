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
