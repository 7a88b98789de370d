"""What is added to an effect wherever the data see it: the rest of a linear predictor, or of a recursion."""

from __future__ import annotations

import numpy as np

from pyjags_lite.graph.joint import Joint
from pyjags_lite.native.definitions import Definition
from pyjags_lite.symbolic import Expr, data, literal, loads, ops, take, take_all, total, walk
from pyjags_lite.symbolic.expr import leaves
from pyjags_lite.symbolic.terms import ONE, split_terms, unknown_nodes


def find_offset(joint: Joint, effects: np.ndarray, excluded: np.ndarray) -> Expr:
    """The terms that go with each effect wherever it appears in a sum, but for those that read ``excluded`` slots."""
    count = len(effects)
    number = np.full(len(excluded), -1)
    number[effects] = np.arange(count)
    uses = [
        (step, leaf, rows)
        for step in [*joint.stored, *[factor for factor in joint.factors if factor.observed or factor.censored]]
        if isinstance(step, Definition)
        for leaf in loads([step.expr])
        if len(rows := (number[leaf.column(step.rows)] >= 0).nonzero()[0])
    ]
    if not uses:
        return literal(0)
    step, leaf, rows = max(uses, key=lambda use: len(use[2]))
    linear = {leaf}
    for node in walk([step.expr]):
        scaled = node.op is ops.mul and node.args[0].value is not None
        if (scaled or node.op in (ops.add, ops.sub, ops.neg)) and not linear.isdisjoint(node.args):
            linear.add(node)
    sums = [node for node in walk([step.expr]) if node in linear and node.op in (ops.add, ops.sub)]
    inner = [node for node in sums if node is step.expr and step in joint.stored] or [
        a for node in walk([step.expr]) if node not in linear for a in node.args if a in sums
    ]
    whole, leaf = take_all([inner[0] if inner else leaf, leaf], rows)
    terms, owner = split_terms(whole, unknown_nodes(whole)), number[leaf.column(len(rows))]
    weight = terms.pop(leaf, None)
    if weight is None or not weight.value:
        return literal(0)
    sizes, example, parts = np.bincount(owner, minlength=count), np.zeros(count, np.intp), []
    example[owner] = np.arange(len(rows))
    for atom, coefficient in terms.items():
        shared = all((inner.column(len(rows)) == inner.column(len(rows))[example[owner]]).all() for inner in leaves([atom]))
        reads = Definition(owner, atom).read()
        if atom is not ONE and shared and not any(excluded[slots].any() or (number[slots] >= 0).any() for slots in reads):
            mean = np.bincount(owner, coefficient.column(len(rows)), count) / np.maximum(sizes, 1)
            parts.append(data(mean / weight.value) * take(atom, example))
    return total(parts)
