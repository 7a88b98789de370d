"""Refuses a model in which an equality holds continuous nodes to a surface, since no update could move them on it."""

import numpy as np

from pyjags_lite.errors import ModelError, listed
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.graph.nodes import Constraint
from pyjags_lite.native.evaluate import Evaluation, value_of
from pyjags_lite.native.memory import State
from pyjags_lite.samplers.ties.demands import Demand, Kind, demands
from pyjags_lite.samplers.ties.forms import linear_forms, row_numbers, rows_with
from pyjags_lite.symbolic import ops, walk

_NUDGES, _NUDGE = 64, 1e-4  # so many near points cannot all miss a side of the start where an equality holds
_FOLDING = (ops.square, ops.absolute, ops.power, ops.sin, ops.cos, ops.tan, ops.cosh)  # an equation can have two roots
_CURE = (
    "An equality leaves continuous nodes no room to move. Solve it for one of them with <-, or write a total as an "
    "observed dsum() in which some term is in no other sum."
)


def _without_room(joint: Joint, found: list[Demand], start: State) -> np.ndarray:
    """Marks the rows that fail at all of many points near the start: max(a, b) == a, for one, holds at some."""
    state, generator, stored = State(joint.graph.space.slots), np.random.default_rng(0), Evaluation(joint.stored)
    state.restore(start.values)
    moved = np.concatenate([free.slots for free in joint.free if free.limits is None])
    centre = start.values[moved]

    def nudged() -> np.ndarray:
        state.values[moved] = centre + _NUDGE * (1 + abs(centre)) * generator.normal(size=len(moved))
        stored.run(state)
        return np.concatenate([np.broadcast_to(value_of(d.form, state.values), len(d.rows)) for d in found])

    exact = np.repeat([demand.kind is Kind.EXACT for demand in found], [len(demand.rows) for demand in found])
    with np.errstate(all="ignore"):
        first, second = nudged(), nudged()
        keys = (first + 1j * second).round(11)
        varies = abs(first - second) > 0
        opposed = ~exact & np.isin(-keys, keys[~exact]) & (keys.real != keys.imag)  # a >= b and b >= a
        failing = exact & varies
        for _ in range(_NUDGES):
            if failing.any():
                failing &= ~(abs(nudged()) < 1e-14)
    return failing | (opposed & varies)


def refuse_equalities(joint: Joint, start: State) -> None:
    """Nodes that the equalities leave with one possible value are let through."""
    image, found = joint.graph.space.slots.image, []
    for factor in joint.factors if any(free.limits is None for free in joint.free) else ():
        if isinstance(factor.origin, Constraint) or any(node.op is ops.abrupt for node in walk([factor.expr])):
            wanted = demands(factor, image, lambda form: form.facts.continuous)
            found += [demand for demand in wanted if demand.kind in (Kind.EXACT, Kind.BOUND)]
    if not found or not len(rows := _without_room(joint, found, start).nonzero()[0]):
        return
    sizes = [len(demand.rows) for demand in found]
    forms = linear_forms(joint, [(demand.form, len(demand.rows)) for demand in found])[rows]
    owners = np.arange(len(found)).repeat(sizes)[rows]
    one_root = np.array([not any(node.op in _FOLDING for node in walk([demand.form])) for demand in found])[owners]
    unsettled = np.ones(forms.shape[1], bool)
    while (settling := one_root & (rows_with(forms, unsettled[forms.indices]) == 1)).any():
        unsettled[forms.indices[settling[row_numbers(forms)]]] = False
    if not (stuck := rows_with(forms, unsettled[forms.indices]) > 0).any():
        return
    row, variables = int(stuck.argmax()), joint.graph.variables
    demand, own = found[owners[row]], forms[[row]].indices
    elements = np.sort(np.concatenate([free.elements[np.isin(free.slots, own)] for free in joint.free]))
    subject = demand.factor.subjects[demand.rows[rows[row] - sum(sizes[: owners[row]])]]
    names = listed([variables.name_of(slot) for slot in elements.tolist()])
    problem = f"no sampler can move {names} while keeping the equality that {variables.name_of(int(subject))} demands"
    raise ModelError(problem, demand.factor.span, _CURE)
