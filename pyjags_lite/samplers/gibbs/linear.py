"""Stored values that are linear in the nodes, such as a long predictor or a random walk, followed by their change.

A density then reads ``rest + slope * node`` in place of the stored value. That shows conjugacy through the
stored steps, and spares recomputing them at each trial value.
"""

import numpy as np

from pyjags_lite.native.definitions import Definition, slots_read
from pyjags_lite.native.memory import State
from pyjags_lite.native.program import Program
from pyjags_lite.samplers.gibbs.neighbourhood import Neighbourhood
from pyjags_lite.symbolic import Expr, data, load, loads, ops, substitute, walk
from pyjags_lite.symbolic.derivative import dependents
from pyjags_lite.symbolic.expr import LOAD
from pyjags_lite.symbolic.terms import ONE, join_terms, split_terms


class Slopes:
    """The slope of each stored slot in each node that affects it."""

    def __init__(self, around: Neighbourhood, changes: list[Definition]) -> None:
        self._around, self._size = around, len(around.reaches)
        pairs = zip(changes, around.stored, strict=True)
        program = Program(
            [step.take(rows).instruction(around.stage_of(nodes)) for step, (_, rows, nodes) in pairs],
            around.stages,
            hot=False,
        )
        keys = np.concatenate(
            [nodes.astype(np.int64) * self._size + step.slots[rows] for step, rows, nodes in around.stored]
        )
        self._keys, self._values = np.sort(keys), np.empty(len(keys))
        ends = np.searchsorted(self._keys, around.bounds * self._size)
        state = State(around.joint.graph.space.slots)
        state.values[np.concatenate([around.free.slots, *[slots for step in changes for slots in step.read()]])] = 0
        for stage in range(around.stages):
            nodes, slots = (
                around.free.slots[slice(*around.bounds[stage : stage + 2])],
                self._keys[slice(*ends[stage : stage + 2])] % self._size,
            )
            state.values[nodes] = 1
            program.run(state, stage)
            self._values[slice(*ends[stage : stage + 2])] = state.values[slots]
            state.values[nodes] = state.values[slots] = 0

    def written_in(self, expr: Expr, nodes: np.ndarray) -> Expr:
        free = self._around.free
        own, replacements = load(free.slots[nodes], free.facts), {}
        for leaf in loads([expr]):
            if self._around.reaches[leaf.array].any():
                keys = nodes.astype(np.int64) * self._size + leaf.array
                at = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
                slope = data(np.where(self._keys[at] == keys, self._values[at], 0))
                replacements[leaf] = ops.beforehand(leaf - slope * own) + slope * own
        return substitute([expr], replacements)[0]


def find_slopes(around: Neighbourhood) -> Slopes | None:
    """None unless every stored step that the nodes affect is linear in them, with known coefficients."""
    if not around.stored or around.free.limits is not None:  # rounding could spoil a whole number
        return None
    moves = around.reaches.copy()
    moves[around.free.slots] = True
    changes = []
    for step, _, _ in around.stored:
        if not isinstance(step, Definition):
            return None
        terms = split_terms(step.expr, dependents([step.expr], lambda node: moves[slots_read(node)].any()))
        terms.pop(ONE, None)
        if not all(atom.op is LOAD and value.known and value.facts.finite for atom, value in terms.items()):
            return None
        changes.append(Definition(step.slots, join_terms(terms), level=step.level))
    picks = [node for node in walk(factor.expr for factor, _, _ in around.factors) if node.op is ops.pick]
    return None if any(around.reaches[slots_read(pick)].any() for pick in picks) else Slopes(around, changes)
