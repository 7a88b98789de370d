"""Sums of products as a circuit of gates with two inputs: its value, its derivative, and a draw of one product.

A leaf's log is a weighted sum of the circuit's inputs. Equal leaves and equal gates exist once. A value is held as a
log and a multiplier from 1 up, so that nothing underflows and a sum needs no logarithm.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pyjags_lite.native.definitions import Routine
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.runtime import Pointer, Word, at, doubles, run, slots, uniform, unpack
from pyjags_lite.samplers.circuit.lists import fold, label_lists, spans
from pyjags_lite.symbolic.batches import label_rows, number_distinct, representatives

_LOG, _MULTIPLIER, _LEFT_SHARE, FIELDS = range(4)  # of each leaf and gate
_LARGEST_MULTIPLIER = 1e100


class Circuit(NamedTuple):
    """Its routine's results are the fields of the leaves, then those of the gates, then the logs of the roots."""

    leaves: Word
    starts: Word  # of each leaf's entries
    inputs: Word  # of each entry
    weights: Word
    count: Word  # of leaves and gates
    gates: Word  # (gate, 3): left, right, and whether it adds
    roots: Word
    root_count: Word


class Draws(NamedTuple):
    """A state is a node with values for the earlier nodes that matter to it, and an arc is a state with its value."""

    circuit: Word
    results: Word  # the first slot of the circuit's
    count: Word  # of nodes, each after its parent
    nodes: Word  # (node, 3): its slot, its parent or -1, and its place among the parent's children or the roots
    highest: Word  # value that is summed over; a node above it stays there
    states: Word  # (state, 3): its gate, its first arc, and how many it has
    values: Word  # of each arc
    onward: Word  # where each arc's entries in ``following`` begin
    following: Word  # the states of the roots, then of each arc's children
    taken: Word  # the first slot of each node's arc
    refresh: Word  # a program for the stored steps that depend on the nodes


class Wiring:
    """Builds a circuit from its leaves up. It takes ``lists``, of which none is empty."""

    def __init__(self, inputs: np.ndarray, weights: np.ndarray, sizes: np.ndarray) -> None:
        self._gates = [np.zeros((0, 3), np.intp)]
        self.leaf_of, self._count = label_lists(label_rows([inputs, weights], len(inputs))[0], sizes)
        chosen = representatives(self.leaf_of, self._count)
        leaves, places = spans(sizes[chosen])
        entries = (sizes.cumsum() - sizes)[chosen][leaves] + places
        starts = np.append(0, sizes[chosen].cumsum())
        self._leaves = (len(chosen), starts.astype(np.int32), inputs[entries].astype(np.int32), weights[entries])

    def _join(self, left: np.ndarray, right: np.ndarray, adds: bool) -> np.ndarray:
        labels, distinct = number_distinct(left * self._count + right)
        chosen = representatives(labels, distinct)
        self._gates.append(np.column_stack([left[chosen], right[chosen], np.full(distinct, adds)]))
        self._count += distinct
        return self._count - distinct + labels

    def products(self, items: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return fold(items, sizes, lambda left, right: self._join(left, right, False))

    def sums(self, items: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return fold(items, sizes, lambda left, right: self._join(left, right, True))

    def circuit(self, roots: np.ndarray) -> Circuit:
        gates = np.vstack(self._gates).astype(np.int32)
        return Circuit(*self._leaves, self._count, gates, roots.astype(np.int32), len(roots))


def work(circuit: Circuit) -> float:
    """Roughly the nanoseconds that the value and its derivative take."""
    return 1.5 * len(circuit.inputs) + 4 * circuit.count + 8 * circuit.gates[:, 2].sum()


@native
def _evaluate(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, address: int) -> None:
    circuit = unpack(address, Circuit)
    starts, inputs, weights = slots(circuit.starts), slots(circuit.inputs), doubles(circuit.weights)
    for leaf in range(circuit.leaves):
        log = 0.0
        for entry in range(starts[leaf], starts[leaf + 1]):
            log += weights[entry] * x[inputs[entry]]
        y[FIELDS * leaf + _LOG] = log if log < math.inf else -math.inf  # NaN is impossible too
        y[FIELDS * leaf + _MULTIPLIER] = 1
    for number in range(circuit.leaves, circuit.count):
        gate, result = at(slots(circuit.gates), 3 * (number - circuit.leaves)), at(y, FIELDS * number)
        left, right = at(y, FIELDS * gate[0]), at(y, FIELDS * gate[1])
        if gate[2]:
            gap = left[_LOG] - right[_LOG]
            smaller = math.exp(-abs(gap)) if abs(gap) < 700 else 0.0
            log, part = max(left[_LOG], right[_LOG]), left[_MULTIPLIER] * (smaller if gap < 0 else 1.0)
            multiplier = part + right[_MULTIPLIER] * (1.0 if gap < 0 else smaller)
            result[_LEFT_SHARE] = part / multiplier
        else:
            log, multiplier = left[_LOG] + right[_LOG], left[_MULTIPLIER] * right[_MULTIPLIER]
        if multiplier > _LARGEST_MULTIPLIER:
            log, multiplier = log + math.log(multiplier), 1.0
        result[_LOG], result[_MULTIPLIER] = log, multiplier
    for root in range(circuit.root_count):
        result = at(y, FIELDS * slots(circuit.roots)[root])
        y[FIELDS * circuit.count + root] = result[_LOG] + math.log(result[_MULTIPLIER])


@native
def _differentiate(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, address: int) -> None:
    """The derivative with respect to the log of a gate is how often a draw is expected to pass through it."""
    circuit = unpack(address, Circuit)
    starts, inputs, weights = slots(circuit.starts), slots(circuit.inputs), doubles(circuit.weights)
    for root in range(circuit.root_count):
        dy[slots(circuit.roots)[root]], dy[FIELDS * circuit.count + root] = dy[FIELDS * circuit.count + root], 0
    for number in range(circuit.count - 1, circuit.leaves - 1, -1):
        gate, share = at(slots(circuit.gates), 3 * (number - circuit.leaves)), y[FIELDS * number + _LEFT_SHARE]
        passes, dy[number] = dy[number], 0
        dy[gate[0]] += passes * share if gate[2] else passes
        dy[gate[1]] += passes * (1 - share) if gate[2] else passes
    for leaf in range(circuit.leaves):
        passes, dy[leaf] = dy[leaf], 0
        for entry in range(starts[leaf], starts[leaf + 1]):
            dx[inputs[entry]] += passes * weights[entry]


@native
def redraw(state: Pointer, address: int) -> None:
    """Draw every node after its parent, given an up-to-date circuit."""
    draws = unpack(address, Draws)
    circuit, results, taken = unpack(draws.circuit, Circuit), at(state, draws.results), at(state, draws.taken)
    possible = True
    for root in range(circuit.root_count):
        possible &= results[FIELDS * circuit.count + root] > -math.inf
    for number in range(draws.count * possible):
        node = at(slots(draws.nodes), 3 * number)
        first = slots(draws.onward)[int(taken[node[1]])] if node[1] >= 0 else 0
        found = at(slots(draws.states), 3 * slots(draws.following)[first + node[2]])
        gate, arc, arcs = found[0], found[1], found[2]
        while arcs > 1:
            half = 1
            while 2 * half < arcs:
                half *= 2
            right = uniform(state) >= results[FIELDS * gate + _LEFT_SHARE]
            gate = slots(circuit.gates)[3 * (gate - circuit.leaves) + right]
            arc, arcs = arc + half * right, arcs - half if right else half
        taken[number] = arc
        if state[node[0]] <= doubles(draws.highest)[number]:
            state[node[0]] = doubles(draws.values)[arc]
    run(state, draws.refresh, 0)


ROUTINE = Routine("sum of products", _evaluate, _differentiate)
