"""Refuses a model in which a discrete node must change just when a continuous one crosses a threshold."""

from collections.abc import Iterator

import numpy as np

from pyjags_lite.errors import ModelError
from pyjags_lite.graph.density.densities import Factor
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.native.evaluate import Evaluation
from pyjags_lite.native.memory import State
from pyjags_lite.samplers.ties.demands import Certain
from pyjags_lite.symbolic import INF, ops, walk
from pyjags_lite.symbolic.expr import LOAD

_MOST_VALUES, _MOST_TRIED = 8, 20  # of a node, and rows: each row that is tried takes a pass over the whole graph


def _switched(joint: Joint, factor: Factor, start: State) -> Iterator[tuple[int, int, float]]:
    """Rows where no value of a node is possible on both sides of a test, each with that node and its other value."""
    nodes = walk([factor.expr])
    tests = [node for node in nodes if node.op is ops.abrupt and any(a.facts.continuous for a in node.args[0].args)]
    if not tests or not (discrete := [free.slots for free in joint.free if free.limits is not None]):
        return
    certain = Certain(factor.expr, joint.graph.space.slots.image)
    for leaf in nodes:
        few = leaf.op is LOAD and leaf.facts.high - leaf.facts.low < _MOST_VALUES
        for test in tests if few and np.isin(leaf.array, np.concatenate(discrete)).all() else ():
            values, slots = np.arange(leaf.facts.low, leaf.facts.high + 1)[:, None], leaf.column(factor.rows)
            sides = [certain.given({test: side, leaf: values}) != -INF for side in (0, 1)]
            off, on = (np.broadcast_to(side, (len(values), factor.rows)) for side in sides)
            other = np.where((on & (values == start.values[slots])).any(axis=0), off, on)
            for row in (~(off & on).any(axis=0) & other.any(axis=0)).nonzero()[0][:_MOST_TRIED]:
                yield row, int(slots[row]), values[other[:, row].argmax(), 0]


def refuse_thresholds(joint: Joint, start: State) -> None:
    """A node whose other value the rest of the model rules out is let through."""
    for factor in joint.factors:
        for row, slot, value in _switched(joint, factor, start):
            state = State(joint.graph.space.slots)
            state.restore(start.values)
            state.values[slot] = value
            Evaluation([*joint.stored, *joint.factors]).run(state)
            state.values[factor.slots[row]] = 0
            terms = np.concatenate([other.slots for other in joint.factors])
            if np.isfinite(state.values[terms[joint.dependencies.descendants(np.array([slot]))[terms]]]).all():
                element = next(free.elements[free.slots == slot][0] for free in joint.free if slot in free.slots)
                name = joint.graph.variables.name_of(int(element))
                problem = f"no sampler can move {name}, which changes only as a continuous node crosses a threshold"
                raise ModelError(problem, factor.span, f"Define {name} with <-, as the result of that comparison.")
