"""How the data see an effect: times a gain, plus the rest of a linear predictor or of a recursion."""

from typing import NamedTuple

import numpy as np

from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.native.definitions import Definition
from pyjags_lite.symbolic import Expr, data, literal, ops, take, take_all, total, walk
from pyjags_lite.symbolic.expr import LOAD, leaves
from pyjags_lite.symbolic.terms import ONE, split_terms, unknown_nodes


class View(NamedTuple):
    """The data see gain * effect + offset."""

    gain: Expr = ONE
    offset: Expr = literal(0)


def _enclosing_sum(expr: Expr, leaf: Expr, is_stored: bool) -> Expr:
    """The largest part of ``expr`` that is a sum with ``leaf`` in it, short of the density's own sum of terms."""
    nodes, linear = walk([expr]), {leaf}
    for node in nodes:
        scaled = node.op is ops.mul and any(a.rows == 1 and a not in linear for a in node.args)
        if (scaled or node.op in (ops.add, ops.sub, ops.neg)) and not linear.isdisjoint(node.args):
            linear.add(node)
    if is_stored and expr in linear:
        return expr
    return next((a for node in nodes if node not in linear for a in node.args if a in linear and a is not leaf), leaf)


def find_view(joint: Joint, effects: np.ndarray, excluded: np.ndarray) -> View:
    """The view from the step that uses the effects most. It reads no slot that is marked as ``excluded``."""
    count, number = len(effects), np.full(len(excluded), -1)
    number[effects] = np.arange(count)
    uses = [
        (step, leaf, rows)
        for step in [*joint.stored, *[factor for factor in joint.factors if factor.observed or factor.censored]]
        if isinstance(step, Definition)
        for leaf in step.reads()
        if leaf.op is LOAD and len(rows := (number[leaf.column(step.rows)] >= 0).nonzero()[0])
    ]
    if not uses:
        return View()
    step, leaf, rows = max(uses, key=lambda use: len(use[2]))
    whole, leaf = take_all([_enclosing_sum(step.expr, leaf, step in joint.stored), leaf], rows)
    terms, owner = split_terms(whole, unknown_nodes(whole)), number[leaf.column(len(rows))]
    sizes, example = np.bincount(owner, minlength=count), np.zeros(count, np.intp)
    example[owner] = np.arange(len(rows))

    def goes_with_effect(atom: Expr) -> bool:
        columns = [inner.column(len(rows)) for inner in leaves([atom])]
        free_of = not any(excluded[read].any() or (number[read] >= 0).any() for read in Definition(owner, atom).read())
        return free_of and all((column == column[example[owner]]).all() for column in columns)

    gains = {leaf: ONE} if leaf in terms else {}
    for atom in terms:
        if atom.op is ops.mul and leaf in atom.args:
            other = atom.args[atom.args[0] is leaf]
            gains |= {atom: other} if other.rows == 1 and other.facts.low > 0 and goes_with_effect(other) else {}
    if len(gains) != 1 or not (weight := terms.pop(next(iter(gains))).value):
        return View()
    means = {
        atom: np.bincount(owner, value.column(len(rows)), count) / np.maximum(sizes, 1) for atom, value in terms.items()
    }
    offset = total(
        data(mean / weight) * take(atom, example)
        for atom, mean in means.items()
        if atom is not ONE and goes_with_effect(atom)
    )
    return View(gains.popitem()[1], offset)
