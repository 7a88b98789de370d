"""Keeps updates of the model as written out of where rescaled effects round to their centre.

They cannot move a chain across the edge of that region, and do nothing while it is inside. Hamiltonian paths cross it
freely, so the sweep is exact.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pyjags_lite.graph.density.densities import Factor
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.native.memory import State
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.program import Program
from pyjags_lite.native.records import Packed, SlotList, unpack
from pyjags_lite.native.runtime import Pointer, run
from pyjags_lite.samplers.gradient.noncentring import Effects
from pyjags_lite.samplers.update import Sweep, Update, run_sweep
from pyjags_lite.symbolic import ops


class _Guard(NamedTuple):
    test: Program
    walls: SlotList
    wall_count: int
    sweep: Sweep


@dataclass(eq=False)
class _Guarded(Update):
    updates: Sequence[Update]

    def work(self, state: State) -> float:
        return self.plan.work + sum(update.work(state) for update in self.updates)

    def parts(self) -> list[Update]:
        return list(self.updates)


def guarded(joint: Joint, effects: Sequence[Effects], plan_updates: Callable[[Joint], list[Update]]) -> list[Update]:
    """The updates for a density with walls around that region."""
    walls = []
    for group in (group for group in effects if not group.resolved.known):
        nodes = next(free.nodes for free in joint.free if group.replaced[0, 0] in free.slots)
        wall = ops.wall(group.resolved)
        slots, subjects = joint.graph.space.slots.new(wall.rows), group.replaced[0, : wall.rows]
        walls.append(Factor(slots, wall, nodes.span, subjects=subjects, origin=nodes))
    if not walls:
        return plan_updates(joint)
    updates, slots = plan_updates(replace(joint, factors=[*joint.factors, *walls])), np.hstack([w.slots for w in walls])
    guard = _Guard(Program([wall.instruction() for wall in walls]), slots, len(slots), Sweep(updates))
    return [_Guarded("", "", [free for update in updates for free in update.moves], _update, Packed(guard), updates)]


@native
def _update(state: Pointer, address: int) -> None:
    guard = unpack(address, _Guard)
    run(state, guard.test, 0)
    for wall in range(guard.wall_count):
        if state[guard.walls[wall]] != 0:
            return
    run_sweep(state, guard.sweep)
