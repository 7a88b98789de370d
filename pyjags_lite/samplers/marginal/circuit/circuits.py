"""Sums of products as a circuit of gates with two inputs: its value, its derivative, and a draw of one product.

A leaf's log is a weighted sum of the circuit's inputs. Equal leaves and equal gates exist once. A value is held as a
log and a multiplier from 1 up, so that nothing underflows and a sum needs no logarithm.
"""

import math
from typing import NamedTuple

import numpy as np

from pyjags_lite.native.definitions import Routine
from pyjags_lite.native.numba_cache import native, native_inline
from pyjags_lite.native.program import Program
from pyjags_lite.native.records import Doubles, Packed, Rows, SlotList, Table, unpack, unpack_in
from pyjags_lite.native.runtime import Pointer, at, run, uniform
from pyjags_lite.samplers.marginal.circuit.lists import fold, label_lists, spans
from pyjags_lite.symbolic.batches import label_rows, number_distinct, representatives

_LARGEST_MULTIPLIER = 1e100  # so that a product of two cannot overflow


class Gate(NamedTuple):
    left: int
    right: int
    adds: int


class Circuit(NamedTuple):
    leaves: int
    starts: SlotList  # of each leaf's entries
    inputs: SlotList  # of each entry
    weights: Doubles
    size: int  # leaves and gates together
    gates: Rows[Gate]
    roots: SlotList
    root_count: int


class Node(NamedTuple):
    slot: int
    parent: int  # or -1
    place: int  # among the parent's children, or the roots


class State(NamedTuple):
    """A node with values for the earlier nodes that matter to it. An arc is a state with the node's own value."""

    gate: int
    first_arc: int
    arcs: int


class Draws(NamedTuple):
    circuit: Packed[Circuit]
    results: Table
    node_count: int
    nodes: Rows[Node]  # each after its parent
    highest: Doubles  # value that is summed over; a node above it stays there
    states: Rows[State]
    values: Doubles  # of each arc
    onward: SlotList  # where each arc's entries in ``following`` begin
    following: SlotList  # the states of the roots, then of each arc's children
    taken: Table  # each node's arc
    refresh: Program  # the stored steps that depend on the nodes


def result_count(circuit: Circuit) -> int:
    return 3 * circuit.size + circuit.root_count


@native_inline
def _results(y: Pointer, circuit: Circuit) -> tuple[Pointer, Pointer, Pointer, Pointer]:
    """For each leaf and gate its log, its multiplier and its left input's share; then the log of each root."""
    return y, at(y, circuit.size), at(y, 2 * circuit.size), at(y, 3 * circuit.size)


class Wiring:
    """Builds a circuit from its leaves up. It takes ``lists``, of which none is empty."""

    def __init__(self, inputs: np.ndarray, weights: np.ndarray, sizes: np.ndarray) -> None:
        self._gates = [np.zeros((0, 3), np.intp)]
        self.leaf_of, self._count = label_lists(label_rows([inputs, weights], len(inputs))[0], sizes)
        chosen = representatives(self.leaf_of, self._count)
        leaves, places = spans(sizes[chosen])
        entries = (sizes.cumsum() - sizes)[chosen][leaves] + places
        starts = np.append(0, sizes[chosen].cumsum())
        self._starts, self._inputs, self._weights = starts, inputs[entries], weights[entries]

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
        left, right, adds = np.vstack(self._gates).T
        return Circuit(
            leaves=len(self._starts) - 1,
            starts=self._starts,
            inputs=self._inputs,
            weights=self._weights,
            size=self._count,
            gates=Rows(Gate, left=left, right=right, adds=adds),
            roots=roots,
            root_count=len(roots),
        )


def work(circuit: Circuit) -> float:
    """Roughly the nanoseconds that the value and its derivative take."""
    return 1.5 * len(circuit.inputs) + 4 * circuit.size + 8 * Gate(*circuit.gates.array.sum(axis=0)).adds


@native
def _evaluate(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, address: int) -> None:
    circuit = unpack(address, Circuit)
    logs, multipliers, left_shares, root_logs = _results(y, circuit)
    for leaf in range(circuit.leaves):
        log = 0.0
        for entry in range(circuit.starts[leaf], circuit.starts[leaf + 1]):
            log += circuit.weights[entry] * x[circuit.inputs[entry]]
        logs[leaf], multipliers[leaf] = log if log < math.inf else -math.inf, 1  # NaN is impossible too
    for number in range(circuit.leaves, circuit.size):
        left, right, adds = circuit.gates[number - circuit.leaves]
        if adds:
            gap = logs[left] - logs[right]
            smaller = math.exp(-abs(gap)) if abs(gap) < 700 else 0.0  # the gap between two impossible inputs is NaN
            log, part = max(logs[left], logs[right]), multipliers[left] * (smaller if gap < 0 else 1.0)
            multiplier = part + multipliers[right] * (1.0 if gap < 0 else smaller)
            left_shares[number] = part / multiplier
        else:
            log, multiplier = logs[left] + logs[right], multipliers[left] * multipliers[right]
        if multiplier > _LARGEST_MULTIPLIER:
            log, multiplier = log + math.log(multiplier), 1.0
        logs[number], multipliers[number] = log, multiplier
    for root in range(circuit.root_count):
        root_logs[root] = logs[circuit.roots[root]] + math.log(multipliers[circuit.roots[root]])


@native
def _differentiate(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, address: int) -> None:
    """The derivative with respect to the log of a gate is how often a draw is expected to pass through it."""
    circuit = unpack(address, Circuit)
    _, _, left_shares, _ = _results(y, circuit)
    _, _, _, root_passes = _results(dy, circuit)
    for root in range(circuit.root_count):
        dy[circuit.roots[root]], root_passes[root] = root_passes[root], 0
    for number in range(circuit.size - 1, circuit.leaves - 1, -1):
        gate, share = circuit.gates[number - circuit.leaves], left_shares[number]
        passes, dy[number] = dy[number], 0
        dy[gate.left] += passes * share if gate.adds else passes
        dy[gate.right] += passes * (1 - share) if gate.adds else passes
    for leaf in range(circuit.leaves):
        passes, dy[leaf] = dy[leaf], 0
        for entry in range(circuit.starts[leaf], circuit.starts[leaf + 1]):
            dx[circuit.inputs[entry]] += passes * circuit.weights[entry]


@native
def redraw(state: Pointer, address: int) -> None:
    """Draw every node after its parent, given an up-to-date circuit."""
    draws = unpack_in(state, address, Draws)
    circuit, possible = unpack(draws.circuit, Circuit), True
    _, _, left_shares, root_logs = _results(draws.results, circuit)
    for root in range(circuit.root_count):
        possible &= root_logs[root] > -math.inf
    for number in range(draws.node_count * possible):
        node = draws.nodes[number]
        first = draws.onward[int(draws.taken[node.parent])] if node.parent >= 0 else 0
        gate, arc, arcs = draws.states[draws.following[first + node.place]]
        while arcs > 1:
            half = 1
            while 2 * half < arcs:
                half *= 2
            inputs = circuit.gates[gate - circuit.leaves]
            if uniform(state) < left_shares[gate]:
                gate, arcs = inputs.left, half
            else:
                gate, arc, arcs = inputs.right, arc + half, arcs - half
        draws.taken[number] = arc
        if state[node.slot] <= draws.highest[number]:
            state[node.slot] = draws.values[arc]
    run(state, draws.refresh, 0)


ROUTINE = Routine("sum of products", _evaluate, _differentiate)
