"""Takes out of the gradient the stored arrays that only a summed node's subscript needed.

A random subscript can read any element of its array, so all are stored. Once each of its values is written in, the
density reads few of them, and often many that are equal, as when every animal has the same matrix of transitions.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.native.definitions import Definition, restrict, slots_read
from pyjags_lite.native.dependencies import Dependencies
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.program import Program
from pyjags_lite.native.records import Packed, unpack
from pyjags_lite.native.runtime import Pointer, run
from pyjags_lite.samplers.summed import Summed
from pyjags_lite.samplers.update import Sweep, run_sweep
from pyjags_lite.symbolic import Expr, loads, substitute, walk
from pyjags_lite.symbolic.batches import label_leaves, representatives
from pyjags_lite.symbolic.derivative import reads_state
from pyjags_lite.symbolic.expr import with_array

_FEWEST_SPARED = 200  # slots; fewer do not repay the kernels that refresh them


class Originals:
    """For each stored slot, the first of its step's that always has the same value."""

    def __init__(self, joint: Joint) -> None:
        self._slots = np.arange(joint.graph.space.slots.size)
        for step in joint.stored:
            if isinstance(step, Definition):
                labels, count = label_leaves([self.read_by(step.expr)], step.rows, step.rows / 2)
                self._slots[step.slots] = step.slots[representatives(labels, count)[labels]]

    def read_by(self, expr: Expr) -> Expr:
        """The same expression, reading originals in place of their copies."""
        return substitute(
            [expr], {leaf: with_array(leaf, self._slots[leaf.array].astype(leaf.array.dtype)) for leaf in loads([expr])}
        )[0]


class _Plan(NamedTuple):
    redraw: Sweep
    refresh: Program


def left_to_the_redraw(joint: Joint, summed: Summed) -> Summed:
    """What the density no longer reads is computed once in an iteration, and not at each gradient."""
    if not summed.redraws or not joint.stored:
        return summed
    read = [slots_read(node) for node in walk(expr for expr, _ in summed.factors) if reads_state(node)]
    read += [slots for step in summed.steps for slots in step.read()]
    needed = Dependencies(joint.stored, joint.graph.space.slots.size).ancestors(*read)
    spare = restrict(joint.stored, ~needed)
    if sum(step.rows for step in spare) < _FEWEST_SPARED:
        return summed
    *others, last = summed.redraws
    plan = _Plan(Sweep([last]), Program([step.instruction() for step in spare]))
    redraw = replace(last, function=_redraw, plan=Packed(plan))
    return replace(summed, redraws=[*others, redraw], stale=np.concatenate([step.written for step in spare]))


@native
def _redraw(state: Pointer, address: int) -> None:
    plan = unpack(address, _Plan)
    run_sweep(state, plan.redraw)
    run(state, plan.refresh, 0)
