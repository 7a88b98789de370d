"""Explains, in the model's own terms, a density of zero or a value that is undefined. It runs only after a failure."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pyjags_lite.errors import DataError, JagsError, ModelError
from pyjags_lite.graph.densities import Factor
from pyjags_lite.graph.joint import Joint, element_behind
from pyjags_lite.graph.labels import describe_codes
from pyjags_lite.graph.nodes import Nodes
from pyjags_lite.native.definitions import Definition, Step
from pyjags_lite.native.evaluate import Evaluation, node_values, value_of
from pyjags_lite.native.memory import State
from pyjags_lite.symbolic import as_expr, ops, take, walk
from pyjags_lite.symbolic.terms import ONE, split_terms, unknown_nodes

_CODES_FOR_MISSING = (-9999, -999, -99, -9, -1, 9, 99, 999, 9999)


def _fill_in(joint: Joint, nodes: Nodes, state: State) -> bool:
    """Compute what the nodes' values and parameters read, with no new draw. Returns whether the latter are valid."""
    parts = [
        valid := as_expr(nodes.law().valid),  # each call of ``law`` may take new slots
        *[p.expr for p in nodes.parameters],
        *nodes.truncation.ends,
        *nodes.censoring.ends,
    ]
    read = [slots for part in parts for slots in Definition(nodes.slots[0], part).read()]
    steps = joint.steps_for(nodes.slots.ravel(), *read)
    Evaluation([s for s in steps if not isinstance(s, Definition) or not any(map(ops.is_random, walk([s.expr])))]).run(
        state
    )
    return bool(value_of(valid, state.values).all())


def _node_of(nodes: Nodes, subject: int) -> Nodes:
    return nodes.take((nodes.slots[0] == subject).nonzero()[0])


def _is_certain(joint: Joint, factor: Factor, row: int) -> bool:
    """Whether the factor is impossible whatever the parameters are."""
    if factor.observed and isinstance(factor.origin, Nodes):
        one = _node_of(factor.origin, factor.subjects[row])
        x = joint.graph.space.slots.image[one.slots]
        if np.isinf(x).any() or (one.is_count and not one.limits()[0, 0] <= x[0, 0] <= one.limits()[1, 0]):
            return True
    expr = take(factor.expr, np.array([row]))
    terms = split_terms(expr, unknown_nodes(expr))
    constant = terms.pop(ONE, None)  # in -Inf * (1 - x), another term can cancel it
    return constant is not None and constant.value == -np.inf and all(c.value != np.inf for c in terms.values())


def _rows_in(joint: Joint, faults: np.ndarray) -> list[tuple[Factor, int]]:
    marked = np.zeros(joint.graph.space.slots.size, bool)
    marked[faults] = True
    return [(factor, int(row)) for factor in joint.factors for row in marked[factor.slots].nonzero()[0][:20]]


def impossible_data(joint: Joint, state: State, faults: np.ndarray) -> JagsError | None:
    """An error about one of the factor slots in ``faults`` that no start could mend, if there is one."""
    certain = next((pair for pair in _rows_in(joint, faults) if _is_certain(joint, *pair)), None)
    return _explain(joint, state, *certain, "") if certain else None


def no_start_found(joint: Joint, state: State, faults: np.ndarray) -> JagsError:
    """An error about one of the factor slots in ``faults``, preferring one that is about the data."""
    factor, row = min(_rows_in(joint, faults), key=lambda pair: not pair[0].observed)
    searched = " No starting values were found that make it possible; if you know some, give them as inits."
    moves = joint.dependencies.descendants(joint.coordinates)[factor.slots[row]]
    return _explain(joint, state, factor, row, searched * bool(moves))


def _bad_matrix(one: Nodes, state: State, more: str = "") -> JagsError | None:
    for name, parameter in zip(one.distribution.parameters, one.parameters, strict=True):
        if one.distribution.multivariate and not one.distribution.discrete and len(parameter.shape) == 2:
            matrix = np.resize(value_of(parameter.expr, state.values), parameter.shape)
            if matrix.shape == matrix.T.shape and np.isfinite(matrix).all():
                symmetric = np.allclose(matrix, matrix.T)
                if not symmetric or np.linalg.eigvalsh(matrix)[0] <= 0:
                    fault = "positive definite" if symmetric else "symmetric"
                    problem = f"the {name} of {one.name(0)} is not {fault}: {one.describe_law(0, state.values)}"
                    return ModelError(problem, one.span, f"Check how that matrix is built.{more}")
    return None


def _explain(joint: Joint, state: State, factor: Factor, row: int, more: str) -> JagsError:
    subject, origin, variables = int(factor.subjects[row]), factor.origin, joint.graph.variables
    span = joint.graph.span_of(subject) or origin.span
    if not isinstance(origin, Nodes):
        problem = f"{variables.name_of(subject)} is {state.values[subject]:g}, which {origin.function} cannot give here"
        return DataError(problem, span, f"Check the data against its arguments.{more}")
    one = replace(_node_of(origin, subject), span=span)
    if not _fill_in(joint, one, state):
        return ModelError(one.describe_invalid(0, state.values), one.span, one.advice() + more)
    if error := _bad_matrix(one, state, more):
        return error
    law = one.describe_law(0, state.values)
    if one.censored_by is not None:
        witness = int(one.censored_by[0])
        problem = f"{variables.name_of(witness)} is {state.values[witness]:g}, "
        problem += f"which puts {one.name(0)} in an interval that is impossible under {law}"
        return DataError(problem, joint.graph.span_of(witness), f"Check that value and its limits in the data.{more}")
    if factor.censored or (not factor.observed and (one.truncation.ends or one.censoring.ends)):
        problem = f"{one.name(0)} has no possible value under {law}"
        return ModelError(problem, one.span, f"Check its bounds and parameters.{more}")
    values = ", ".join(f"{value:.10g}" for value in state.values[one.slots[:8, 0]]) + ", ..." * (len(one.slots) > 8)
    infinite = state.values[factor.slots[row]] == np.inf
    problem = f"{one.name(0)} is {f'c({values})' if len(one.slots) > 1 else values}, "
    problem += f"which {'has infinite density' if infinite else 'is impossible'} under {law}"
    if not factor.observed:
        return ModelError(problem, one.span, f"Check its parameters.{more}")
    if infinite:
        cure = "Move it off the boundary, treat it as censored, or use a distribution that allows it."
        return DataError(problem, one.span, cure)
    name, labels = one.name(0).partition("[")[0], joint.graph.evaluator.labels
    cure = describe_codes(name, labels[name]) if name in labels else _outside_support(one, state)
    cure += f"Check that value in the data, and that the distribution suits it.{more}"
    return DataError(problem, one.span, cure)


def _outside_support(one: Nodes, state: State) -> str:
    """A sentence on the values that a scalar node's distribution can give, if the node's is not among them."""
    if one.distribution.multivariate:
        return ""
    law, x = one.law(), state.values[one.slots[0, 0]]
    lower, upper = (value_of(as_expr(end), state.values)[0] for end in (law.lower, law.upper))
    if lower <= x <= upper:
        return f"{one.distribution.name} gives only whole numbers. " if one.is_count and x != np.round(x) else ""
    ends = [f"{word} {end:.6g}" for word, end in (("below", lower), ("above", upper)) if np.isfinite(end)]
    code = "If that is a code for a missing value, write NA (None in Python). " if x in _CODES_FOR_MISSING else ""
    return f"Here {one.distribution.name} gives nothing {' or '.join(ends)}. {code}" if ends else ""


def undefined_value(joint: Joint, state: State, steps: Sequence[Step]) -> JagsError | None:
    """An error about the first of these steps to give NaN from finite arguments. NaN from infinities is no error."""
    variables = joint.graph.variables
    for step in steps:
        rows = np.isnan(state.values[step.slots]).nonzero()[0]
        if not len(rows) or step.span is None:
            continue
        slot = int(step.slots[rows[0]])
        element = element_behind(joint.graph, slot, step.span)
        span = joint.graph.span_of(element) or step.span
        subject = variables.name_of(slot) or span.text.split("<-")[0].split("~")[0].strip()
        for nodes in joint.forward:
            if nodes.span == step.span:
                one = replace(nodes.take(np.array([(nodes.slots == element).any(axis=0).argmax()])), span=span)
                _fill_in(joint, one, state)
                return _bad_matrix(one, state) or ModelError(
                    f"in a draw from the model, {one.describe_invalid(0, state.values)}", one.span, one.advice()
                )
        if not isinstance(step, Definition):
            cure = "The matrix must be symmetric and positive definite for every value of the parameters."
            return ModelError(f"{subject} is undefined in one draw: {step.routine.name} failed", span, cure)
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
                return ModelError(f"{subject} is undefined in one draw: {cause}", span, cure)
    return None
