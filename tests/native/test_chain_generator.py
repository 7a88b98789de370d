"""A chain draws from NumPy's SFC64, whose state lives among the chain's values."""

import numpy as np
import pytest

from pyjags_lite.native.memory import Slots, State
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.program import entry_point
from pyjags_lite.native.runtime import exponential, log_gamma_variate, normal, uniform


@native
def _draw(state, first, count):
    for slot in range(first, first + 4 * count, 4):
        state[slot] = uniform(state)
        state[slot + 1] = normal(state)
        state[slot + 2] = exponential(state)
        state[slot + 3] = log_gamma_variate(state, 2.5)


@pytest.mark.parametrize("seed", [0, 2**100])
def test_the_stream_is_numpys_even_after_the_state_moves(seed):
    slots = Slots()
    state = State(slots, np.random.SeedSequence(seed))
    generator = np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed)))
    for _ in range(2):
        first = slots.reserve(2000)
        state.grow()
        entry_point(_draw, 2)(state.address, first, 500)
        expected = [
            (generator.random(), generator.normal(), generator.exponential(), np.log(generator.gamma(2.5)))
            for _ in range(500)
        ]
        np.testing.assert_allclose(state.values[first:], np.ravel(expected), rtol=1e-15)
    assert (state.generator.view(np.uint64) == generator.bit_generator.state["state"]["state"]).all()
