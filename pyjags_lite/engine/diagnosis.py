"""Explains, in the model's own terms, a density of zero or a value that is undefined. It runs only after a failure."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyjags_lite.errors import DataError, JagsError, ModelError
from pyjags_lite.graph.densities import Factor
from pyjags_lite.graph.joint import Joint
from pyjags_lite.graph.nodes import Nodes
from pyjags_lite.native.definitions import Definition, Step
from pyjags_lite.native.evaluate import Evaluation, node_values, value_of
from pyjags_lite.native.memory import State
from pyjags_lite.symbolic import as_expr, ops, take, walk
from pyjags_lite.symbolic.terms import ONE, split_terms, unknown_nodes


def _fill_in(joint: Joint, nodes: Nodes, state: State) -> None:
    """Compute what the nodes' values and parameters read, without drawing anything anew."""
    parts = [
        as_expr(nodes.law().valid),
        *[p.expr for p in nodes.parameters],
        *nodes.truncation.ends,
        *nodes.censoring.ends,
    ]
    read = [slots for part in parts for slots in Definition(nodes.slots[0], part).read()]
    steps = joint.steps_for(nodes.slots.ravel(), *read)
    Evaluation([s for s in steps if not isinstance(s, Definition) or not any(map(ops.is_random, walk([s.expr])))]).run(
        state
    )


def _is_certain(factor: Factor, row: int) -> bool:
    """Whether the factor is impossible whatever the parameters are."""
    expr = take(factor.expr, np.array([row]))
    constant = split_terms(expr, unknown_nodes(expr)).get(ONE)
    return constant is not None and constant.value == -np.inf


def impossible_start(joint: Joint, state: State, faults: np.ndarray, certain_only: bool) -> JagsError | None:
    """An error about one of the factor slots in ``faults``, preferring one that is about the data."""
    found = [(factor, int(row)) for factor in joint.factors for row in np.isin(factor.slots, faults).nonzero()[0][:20]]
    certain = [(factor, row) for factor, row in found if _is_certain(factor, row)]
    if certain_only and not certain:
        return None
    factor, row = (certain or sorted(found, key=lambda pair: not pair[0].observed))[0]
    subject, origin, variables = int(factor.subjects[row]), factor.origin, joint.graph.variables
    searched = (
        "" if certain else " No starting values were found that make it possible; if you know some, give them as inits."
    )
    if not isinstance(origin, Nodes):
        problem = f"{variables.name_of(subject)} is {state.values[subject]:g}, which {origin.function} cannot give here"
        return DataError(problem, origin.span, f"Check the data against its arguments.{searched}")
    one = origin.take((origin.slots[0] == subject).nonzero()[0])
    _fill_in(joint, one, state)
    if not value_of(as_expr(one.law().valid), state.values).all():
        return ModelError(one.describe_invalid(0, state.values), one.span, one.advice() + searched)
    values = ", ".join(f"{value:g}" for value in state.values[one.slots[:8, 0]])
    verdict = "has infinite density" if state.values[factor.slots[row]] == np.inf else "is impossible"
    value = "its interval" if factor.censored else f"c({values})" if len(one.slots) > 1 else values
    problem = (
        f"{one.name(0)} is {'in ' * factor.censored}{value}, which {verdict} under {one.describe_law(0, state.values)}"
    )
    cure = (
        "Check that value in the data, and that the distribution suits it."
        if factor.observed
        else "Check its bounds and parameters."
    )
    return DataError(problem, one.span, cure + searched)


def undefined_value(joint: Joint, state: State, steps: Sequence[Step]) -> JagsError | None:
    """An error about the first of these steps to give NaN from finite arguments. NaN from infinities is no error."""
    variables = joint.graph.variables
    for step in steps:
        rows = np.isnan(state.values[step.slots]).nonzero()[0]
        if not len(rows) or step.span is None:
            continue
        slot = int(step.slots[rows[0]])
        subject = variables.name_of(slot) or step.span.text.split("<-")[0].split("~")[0].strip()
        for nodes in joint.forward:
            if nodes.span == step.span:
                one = nodes.take(np.array([(nodes.slots == slot).any(axis=0).argmax()]))
                _fill_in(joint, one, state)
                return ModelError(
                    f"in a draw from the model, {one.describe_invalid(0, state.values)}", one.span, one.advice()
                )
        if not isinstance(step, Definition):
            cure = "The matrix must be symmetric and positive definite for every value of the parameters."
            return ModelError(f"{subject} is undefined in one draw: {step.routine.name} failed", step.span, cure)
        nodes_in_row = walk([take(step.expr, rows[:1])])
        values = node_values(nodes_in_row, state.values, 1, np.random.default_rng(0))
        for node in nodes_in_row:
            arguments = [values[a][0] for a in node.args]
            if np.isnan(values[node][0]) and np.isfinite(arguments).all() and (node.args or node.known):
                call = (
                    f"{node.op.name}({', '.join(f'{a:g}' for a in arguments)}) is undefined"
                    if node.args
                    else "an argument is invalid"
                )
                cause = "a subscript is out of range" if node.op is ops.pick else call
                cure = "Keep the argument in range, with a prior that respects it, with ifelse, or with max and min."
                return ModelError(f"{subject} is undefined in one draw: {cause}", step.span, cure)
    return None
