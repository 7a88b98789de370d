"""Explains, in the model's own terms, a density of zero or a value that is undefined. It runs only after a failure."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pyjags_lite.errors import DataError, JagsError, ModelError
from pyjags_lite.graph.building.unroll import Graph
from pyjags_lite.graph.density.densities import Factor
from pyjags_lite.graph.density.impossible import is_impossible
from pyjags_lite.graph.density.joint import Joint, node_dependencies
from pyjags_lite.graph.labels import describe_codes
from pyjags_lite.graph.nodes import Nodes
from pyjags_lite.library.routines import EXPONENTIAL
from pyjags_lite.native.definitions import Definition, Step
from pyjags_lite.native.evaluate import Evaluation, node_values, value_of
from pyjags_lite.native.memory import State
from pyjags_lite.symbolic import as_expr, ops, take, walk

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
    undefined = any(np.isnan(value_of(p.expr, state.values)).any() for p in nodes.parameters)
    return not undefined and bool(value_of(valid, state.values).all())


def _node_of(nodes: Nodes, subject: int) -> Nodes:
    return nodes.take((nodes.slots[0] == subject).nonzero()[0])


def _rows_in(joint: Joint, faults: np.ndarray) -> list[tuple[Factor, int]]:
    marked = np.zeros(joint.graph.space.slots.size, bool)
    marked[faults] = True
    return [(factor, int(row)) for factor in joint.factors for row in marked[factor.slots].nonzero()[0][:20]]


def impossible_data(joint: Joint, state: State, faults: np.ndarray) -> JagsError | None:
    """An error about one of the factor slots in ``faults`` that no start could mend, if there is one."""
    for factor, row in _rows_in(joint, faults):
        if is_impossible(joint, factor.take(np.array([row]))):
            return _explain(joint, state, factor, row, "")
    return None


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


def _failures(graph: Graph, state: State, steps: Sequence[Step]) -> Iterator[tuple[Step, int, int]]:
    """For each step that gave NaN: a row that did, and the element of its relation that needs that row.

    Those that left no element undefined come last, as in a branch of ifelse or a matrix that was not chosen.
    """
    failed = [step for step in steps if step.span and np.isnan(state.values[step.slots]).any()]
    if not failed:
        return
    dependencies, harmless = node_dependencies(graph, graph.nodes), []
    for step in failed:
        rows = np.isnan(state.values[step.slots]).nonzero()[0]
        own = [
            item.slots.T.ravel() for item in graph.placed if item.slots is not None and item.relation.span == step.span
        ]
        elements = np.concatenate([np.zeros(0, np.intp), *own])
        if len(direct := rows[np.isin(step.slots[rows], elements)]):
            yield step, int(direct[0]), int(step.slots[direct[0]])
            continue
        needing = elements[dependencies.descendants(step.slots[rows])[elements]]
        if len(undefined := needing[np.isnan(state.values[needing])]):
            yield step, int(rows[dependencies.ancestors(undefined[:1])[step.slots[rows]].argmax()]), int(undefined[0])
        else:
            harmless.append((step, int(rows[0]), int(needing[0] if len(needing) else step.slots[rows[0]])))
    yield from harmless


def _name_of_node(graph: Graph, slot: int, whole: bool) -> str:
    """Of the element, or if ``whole`` of all that its pass of the relation defines."""
    for item in graph.placed if whole else ():
        if item.slots is not None and slot in item.slots and (variable := graph.variables.holding(slot)):
            return variable.block(item.slots[:, (item.slots == slot).any(axis=0).argmax()])
    return graph.variables.name_of(slot)


def undefined_value(joint: Joint, state: State, steps: Sequence[Step]) -> JagsError | None:
    """An error about the first of these steps to give NaN from finite arguments. NaN from infinities is no error."""
    for step, row, element in _failures(joint.graph, state, steps):
        assert step.span is not None
        span = joint.graph.span_of(element) or step.span
        subject = _name_of_node(joint.graph, element, whole=element != step.slots[row])
        subject = subject or span.text.split("<-")[0].split("~")[0].strip()
        for nodes in joint.forward:
            if nodes.span == step.span:
                one = replace(nodes.take(np.array([(nodes.slots == element).any(axis=0).argmax()])), span=span)
                _fill_in(joint, one, state)
                return _bad_matrix(one, state) or ModelError(
                    f"in a draw from the model, {one.describe_invalid(0, state.values)}", one.span, one.advice()
                )
        if not isinstance(step, Definition):
            needed = "finite" if step.routine is EXPONENTIAL else "symmetric and positive definite"
            cure = f"The matrix must be {needed} for every value of the parameters."
            return ModelError(f"{subject} is undefined in one draw: {step.routine.name} failed", span, cure)
        nodes_in_row = walk([take(step.expr, np.array([row]))])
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
