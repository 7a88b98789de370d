"""States and dependency tables, at sizes on both sides of where their memory is mapped."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from pyjags_lite.native.dependencies import Dependencies
from pyjags_lite.native.memory import Slots, State


@pytest.mark.parametrize("step", [10, 100_000])
def test_a_growing_state_keeps_its_values_and_takes_new_ones_from_the_image(step):
    slots = Slots()
    state, generator = State(slots), State(slots).generator.copy()
    blocks = []
    for number in range(8):
        known, unknown = slots.new(step, number), slots.new(step)
        state.grow()
        assert np.isnan(state.values[unknown]).all() and not state.adjoints.any()
        state.values[unknown] = -number
        blocks.append((known, unknown))
    for number, (known, unknown) in enumerate(blocks):
        assert (state.values[known] == number).all() and (state.values[unknown] == -number).all()
        assert (slots.image[known] == number).all() and np.isnan(slots.image[unknown]).all()
    assert (state.generator == generator).all()


@pytest.mark.parametrize("size", [30, 200_000])
def test_neighbours_are_those_of_a_sparse_matrix(size):
    rng = np.random.default_rng(1)
    sources, targets = rng.integers(size, size=(2, 3 * size))
    dependencies, vertices = Dependencies([], size, [(sources, targets)]), rng.integers(size, size=10)
    matrix = csr_array((np.ones(len(sources)), (sources, targets)), shape=(size, size))
    assert set(dependencies.children.of(vertices)) == set(matrix[vertices].indices)
    assert set(dependencies.parents.of(vertices)) == set(matrix.T.tocsr()[vertices].indices)
