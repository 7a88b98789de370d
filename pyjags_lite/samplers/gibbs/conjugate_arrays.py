"""Exact Gibbs draws of Dirichlet weights under categorical children, and of Wishart precisions under normal ones.

A child may choose among several such nodes by a stochastic subscript. Each child adds its statistics at the slots
that it reads, in the adjoints' copy of the state, so the subscript sends them to the right node.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pyjags_lite.graph.density.densities import ParameterBlock
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.graph.nodes import Nodes
from pyjags_lite.library import algebra
from pyjags_lite.library.routines import cholesky, inverse
from pyjags_lite.library.tensor import Tensor
from pyjags_lite.native.definitions import Definition, restrict, slots_read
from pyjags_lite.native.dependencies import Dependencies, level_after
from pyjags_lite.native.emit import Write
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.program import Program, Statement
from pyjags_lite.native.records import Packed, SlotList, Table, unpack_in
from pyjags_lite.native.runtime import Pointer, adjoints, at, log_gamma_variate, normal, run
from pyjags_lite.samplers.update import Declined, Update
from pyjags_lite.symbolic import Expr, data, load, ops
from pyjags_lite.symbolic.expr import LOAD

# For each conjugate prior: its children's distributions, and which of their parameters it must be.
_CHILDREN = {"ddirch": {"dcat": 0, "dmulti": 0}, "dwish": {"dmnorm": 1}}


class _Plan(NamedTuple):
    nodes: int
    size: int  # of a vector, or the order of a matrix
    elements: SlotList  # (node, element)
    coordinates: SlotList  # likewise; 0 where an element has none
    rate: Table  # this and the next two are matrices to work in
    scale: Table
    cholesky: Table  # the log determinant, then the factor
    statistics: Program
    refresh: Program


def _is_whole_node(tensor: Tensor, nodes: Nodes, below: np.ndarray) -> bool:
    """Whether every array that the tensor can be is either one of the nodes, in order, or unaffected by them."""
    if tensor.stored.op is not LOAD or tensor.size != len(nodes.slots):
        return False
    table = tensor.stored.array.reshape(tensor.size, -1, 1) + (
        tensor.choice.candidates.offsets() if tensor.choice else 0
    )
    table = table.reshape(tensor.size, -1)
    own = np.minimum(np.searchsorted(nodes.slots[0], table[0]), nodes.count - 1)
    return bool(((nodes.slots[:, own] == table).all(axis=0) | ~below[table].any(axis=0)).all())


def _children(joint: Joint, nodes: Nodes, below: np.ndarray) -> list[Nodes] | None:
    """The children, if all are of the conjugate kind and depend on the nodes in that one way."""
    subjects: dict[Nodes, list[np.ndarray]] = {}
    for factor in joint.factors:
        if factor.origin is not nodes and below[factor.slots].any():
            if not isinstance(factor.origin, Nodes) or factor.origin.truncation.ends or factor.origin.censoring.ends:
                return None
            subjects.setdefault(factor.origin, []).append(factor.subjects[below[factor.slots]])
    children = [
        child.take(np.isin(child.slots[0], np.concatenate(found)).nonzero()[0]) for child, found in subjects.items()
    ]
    for child in [*children, nodes]:
        role = None if child is nodes else _CHILDREN[nodes.distribution.name].get(child.distribution.name, -1)
        if role == -1 or (role is not None and not _is_whole_node(child.parameters[role], nodes, below)):
            return None
        others = [
            p.choice.offset if number == role and p.choice else p.expr
            for number, p in enumerate(child.parameters)
            if number != role or p.choice
        ]
        if any(below[read].any() for expr in others for read in Definition(child.slots[0], expr).read()):
            return None
    return children


def _statistics(values: Expr, child: Nodes) -> Iterator[tuple[Expr, Expr, int]]:
    """Where a child's statistics go, what they are, and how many rows they have."""
    first, count = child.parameters[0], child.count
    if child.distribution.name == "dcat":
        yield first.at(values - 1), data(1), count
    elif child.distribution.name == "dmulti":
        yield first.expr, values, first.size * count
    else:  # the lower triangle takes the scatter matrix, and the element above it the number of children
        residual, precision = first.like(values, (first.size,)).map(ops.sub, first.flat()), child.parameters[1]
        row, column = np.tril_indices(first.size)
        scatter = residual.select(row).map(ops.mul, residual.select(column))
        yield precision.select(column * first.size + row).expr, scatter.expr, len(row) * count
        yield precision[first.size], data(1), count


def _with_inlined_subscript(joint: Joint, target: Expr) -> Expr:
    return ops.pick(target.args[0], joint.inliner.expression(target.args[1]), tag=target.tag) if target.args else target


def propose(joint: Joint, free: ParameterBlock) -> Update | Declined:
    nodes, space = free.nodes, joint.graph.space
    name, size = nodes.distribution.name, len(nodes.slots)
    if (
        name not in _CHILDREN
        or size < 2
        or not any(whole is free or np.array_equal(whole.slots, free.slots) for whole in joint.free)
    ):
        return Declined("it is not a whole Dirichlet or Wishart node")
    below = joint.dependencies.descendants(free.slots)
    # Both the steps as written and their inlined pieces count, since the children's parameters read the former.
    written = Dependencies([*space.steps, *joint.stored, *joint.factors], space.slots.size)
    children = _children(joint, nodes, written.descendants(free.slots))
    if children is None:
        return Declined("its children are not all of the conjugate kind")
    prior = nodes.parameters[0]
    order = size if name == "ddirch" else algebra.order_of(prior)
    initial = [(load(nodes.slots.ravel()), prior.expr, nodes.slots.size)]
    if name == "dwish":
        initial.append((load(nodes.slots[order]), nodes.parameters[1].expr, nodes.count))
    added = [part for child in children for part in _statistics(space.read(child.slots.ravel()), child)]
    if not all(target.op in (LOAD, ops.pick) for target, _, _ in added):
        return Declined("its children's data are out of range")
    parts = [
        (_with_inlined_subscript(joint, target), joint.inliner.expression(value), rows)
        for target, value, rows in [*initial, *added]
    ]
    reads = [
        read
        for target, value, _ in parts
        for expr in (value, *target.args)
        for read in Definition(free.slots, expr).read()
    ]
    needed = joint.steps_for(*reads)
    statements = [
        Statement(
            rows,
            [Write(target, value, number >= len(initial), to_adjoint=True)],
            level_after(needed) + min(number, len(initial)),
        )
        for number, (target, value, rows) in enumerate(parts)
    ]
    # A child may choose something else, whose adjoints a gradient update expects to find at zero.
    if len(others := np.setdiff1d(np.concatenate([slots_read(target) for target, _, _ in parts]), nodes.slots)):
        cleared = Write(load(others), data(0), to_adjoint=True)
        statements.append(Statement(len(others), [cleared], level_after(needed) + len(initial) + 1))
    coordinates = np.zeros(space.slots.size, np.int32)
    coordinates[free.elements] = free.slots
    plan = _Plan(
        nodes=nodes.count,
        size=order,
        elements=nodes.slots.T,
        coordinates=coordinates[nodes.slots.T],
        rate=Table.new(space.slots, size),
        scale=Table.new(space.slots, 3 * size + 1),  # with the room that ``inverse`` needs after it
        cholesky=Table.new(space.slots, size + 1),
        statistics=Program([*[step.instruction() for step in needed], *statements]),
        refresh=Program([step.instruction() for step in restrict(joint.stored, below)]),
    )
    family = "Dirichlet" if name == "ddirch" else "Wishart"
    return Update(
        f"conjugate {family}",
        f"its full conditional is a {family} density",
        [free],
        _dirichlet if name == "ddirch" else _wishart,
        Packed(plan),
        is_conjugate=True,
    )


@native
def _dirichlet(state: Pointer, address: int) -> None:
    """Each coordinate is the log odds of an element against the later ones, a beta variate."""
    plan = unpack_in(state, address, _Plan)
    run(state, plan.statistics, 0)
    counts = adjoints(state)
    for node in range(plan.nodes):
        later = -math.inf
        for position in range((node + 1) * plan.size - 1, node * plan.size - 1, -1):
            shape = counts[plan.elements[position]]
            counts[plan.elements[position]] = 0
            if shape > 0:
                own = log_gamma_variate(state, shape)
                if plan.coordinates[position] and math.isfinite(own - later):
                    state[plan.coordinates[position]] = own - later
                later = max(own, later) + math.log1p(math.exp(-abs(own - later)))
    run(state, plan.refresh, 0)


@native
def _wishart(state: Pointer, address: int) -> None:
    """Bartlett's decomposition gives the Cholesky factor, whose entries are the coordinates."""
    plan = unpack_in(state, address, _Plan)
    run(state, plan.statistics, 0)
    n, sums, rate, scale = plan.size, adjoints(state), plan.rate, plan.scale
    root, column = at(plan.cholesky, 1), rate
    for node in range(plan.nodes):
        elements, coordinates = at(plan.elements, node * n * n), at(plan.coordinates, node * n * n)
        df = sums[elements[n]]
        for j in range(n):
            for i in range(j, n):
                rate[j * n + i] = rate[i * n + j] = sums[elements[j * n + i]]
        for i in range(n * n):
            sums[elements[i]] = 0
        inverse(rate, scale, rate, rate, n)
        cholesky(scale, plan.cholesky, rate, rate, n)
        for j in range(n if math.isfinite(root[0]) else 0):
            column[j] = math.sqrt(2 * math.exp(log_gamma_variate(state, (df - j) / 2)))
            for i in range(j + 1, n):
                column[i] = normal(state)
            pivot = root[j * n + j] * column[j]
            state[coordinates[j * n + j]] = math.log(pivot)
            for i in range(j + 1, n):
                entry = 0.0
                for k in range(j, i + 1):
                    entry += root[i * n + k] * column[k]
                state[coordinates[j * n + i]] = entry / pivot
    run(state, plan.refresh, 0)
