"""Starts discrete nodes on their linear equations, which a search by one node at a time seldom meets."""

import numpy as np
lazy from scipy import optimize, sparse

from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.native.definitions import Definition
from pyjags_lite.native.evaluate import Evaluation, value_of
from pyjags_lite.native.memory import State
from pyjags_lite.samplers.ties.finding import LEFT_OVER, Ties
from pyjags_lite.symbolic import INF

_COST_IF_GIVEN = 1000.0  # of changing an initial value by 1
_MOST_BRANCHES = 2000  # a count, since a time limit would let the clock choose the start


def _limits_of_counts(joint: Joint) -> np.ndarray:
    limits = np.repeat([[-INF], [INF]], joint.graph.space.slots.size, axis=1)
    for nodes in joint.graph.nodes:
        if nodes.is_count:
            limits[:, nodes.slots[0]] = nodes.limits()
        elif nodes.distribution.discrete:
            limits[:, nodes.slots.ravel()] = [[0], [nodes.law().upper]]
    return limits


def solve_equations(joint: Joint, ties: Ties, state: State, offered: np.ndarray, untied: bool) -> None:
    """Make the least change that meets them, where there is one. ``untied`` is as for ``Ties.sets``."""
    given = np.zeros(len(state.values), bool)
    for free in joint.free:
        given[free.slots] = ~np.isnan(offered[free.elements])
    reads = [slots for expr, rows in ties.exprs for slots in Definition(np.arange(rows), expr).read()]
    Evaluation(joint.steps_for(*reads)).run(state)
    values = np.concatenate([np.broadcast_to(value_of(expr, state.values), rows) for expr, rows in ties.exprs])
    wanted = np.zeros((2, len(values)))
    wanted[:, ties.kinds == LEFT_OVER] = _limits_of_counts(joint)[:, ties.left_over]
    usable = (ties.equations | (ties.linear & (ties.kinds == LEFT_OVER))) & np.isfinite(values)
    for rows, members in ties.sets(untied):
        rows = rows[usable[rows]]
        lower, upper = wanted[:, rows] - values[rows]
        if ((lower <= 0) & (upper >= 0)).all():
            continue

        forms, room = ties.forms[rows][:, members], abs(ties.limits[:, members] - state.values[members])
        found = optimize.milp(  # in how far each member falls, and how far it rises
            np.tile(np.where(given[members], _COST_IF_GIVEN, 1.0), 2),
            integrality=1,
            bounds=(0, room.ravel()),
            constraints=(sparse.hstack([-forms, forms]), lower, upper),
            options={"node_limit": _MOST_BRANCHES},
        )
        if found.x is not None:
            state.values[members] += np.diff(found.x.round().reshape(2, -1), axis=0)[0]
    Evaluation(joint.stored).run(state)
