"""Native code reads each kind of field as Python wrote it."""

from typing import NamedTuple

import numba
import numpy as np

from pyjags_lite.native.memory import Slots, State
from pyjags_lite.native.records import Doubles, Fields, Packed, Rows, SlotList, Table, unpack, unpack_in
from pyjags_lite.native.runtime import doubles


class Pair(NamedTuple):
    left: int
    right: int


class Inner(NamedTuple):
    scale: float
    weights: Doubles
    pairs: Rows[Pair]


class Tally(Fields):
    total: float
    calls: int


class Outer(NamedTuple):
    count: int
    inner: Inner
    order: SlotList
    results: Table
    tally: Tally


@numba.njit
def run(state, address, inner_address):
    plan = unpack_in(doubles(state), address, Outer)
    for k in range(plan.count):
        pair = plan.inner.pairs[plan.order[k]]
        plan.results[k] = plan.inner.scale * (plan.inner.weights[pair.left] - plan.inner.weights[pair.right])
        plan.tally.total += plan.results[k]
    plan.tally.calls += 1
    return unpack(inner_address, Inner).scale


def test_every_kind_of_field():
    slots = Slots()
    inner = Inner(scale=0.5, weights=np.arange(8)[::2], pairs=Rows(Pair, right=0, left=np.array([1, 3])))
    plan = Outer(count=2, inner=inner, order=np.array([1, 0]), results=Table.new(slots, 2), tally=Tally(slots))
    state, packed, packed_inner = State(slots), Packed(plan), Packed(inner)
    plan.tally.of(state).total = 10
    assert run(state.address, packed.address, packed_inner.address) == 0.5
    assert plan.results.of(state).tolist() == [3, 1]
    assert (plan.tally.of(state).total, plan.tally.of(state).calls) == (14, 1)
