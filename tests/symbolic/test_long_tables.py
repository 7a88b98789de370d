"""Long leaves are recognised by a sample and a sum of their entries, and must still be told apart by all of them."""

import numpy as np
import pytest

from pyjags_lite.symbolic import data, load

ROWS = 50_000


@pytest.mark.parametrize("leaf", [data, load])
def test_tables_are_one_leaf_only_if_all_their_entries_agree(leaf):
    entries = np.arange(ROWS, dtype=leaf([5]).array.dtype)
    first = leaf(entries)
    assert leaf(entries.repeat(2)[::2]) is first
    entries[[1, 2]] = 2, 1
    assert leaf(entries) is not first
    assert first.array[1] == 1 and not first.array.flags.writeable
    assert leaf(np.full(ROWS, 7)) is leaf([7])
