"""Less work for the same sum: identical rows merged into weights, and squares reduced to sufficient statistics."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from pyjags_lite.library.workspace import Workspace
from pyjags_lite.symbolic import Expr, data, load, loads, ops, substitute, take, take_all, total, walk
from pyjags_lite.symbolic.batches import label_leaves, label_rows, representatives
from pyjags_lite.symbolic.derivative import reads_state
from pyjags_lite.symbolic.expr import leaves
from pyjags_lite.symbolic.terms import ONE, split_terms, unknown_nodes

_FEWEST_ROWS_SAVED = 24  # below this, another kernel costs more than it saves
_LEAST_WORK_SAVED = 1200
_RUN, _MOST_ORDERS = 16, 4  # a run of fewer rows is gathered


class Term(NamedTuple):
    """The sum over rows of coefficient * atom."""

    coefficient: Expr
    atom: Expr
    rows: int


def merge_rows(term: Term, space: Workspace) -> Term:
    """Keep one row for each distinct atom. Coefficients that are not known are summed by steps in ``space``."""
    coefficient, atom, rows = term
    if rows == 1 or (atom.rows > 1 and rows < _FEWEST_ROWS_SAVED):
        return term
    labels, count = label_leaves([atom], rows, min(rows / 2, max(rows - _FEWEST_ROWS_SAVED, 1)))
    if count == rows:
        return term
    if coefficient.known:
        coefficient = data(np.bincount(labels, coefficient.column(rows)))
    elif coefficient.rows == 1:
        coefficient = data(np.bincount(labels)) * coefficient
    else:
        coefficient = total(map(load, space.sum_by(space.store(coefficient, rows), labels, count)))
    return Term(coefficient, take(atom, representatives(labels, count)), count)


def as_square(atom: Expr) -> tuple[Expr, Expr] | None:
    if atom.op is ops.square:
        return ONE, atom.args[0]
    for scale, other in (atom.args, atom.args[::-1]) if atom.op is ops.mul else ():
        if other.op is ops.square:
            return scale, other.args[0]
    return None


def reduce_squares(term: Term) -> Term:
    """Replace the rows of a sum of squared linear forms by those of their QR factor, which has the same sum.

    Unlike sums of cross products, this loses no digits when the data have a large mean.
    """
    coefficient, atom, rows = term
    found = as_square(atom) if rows > _FEWEST_ROWS_SAVED and coefficient.known and coefficient.facts.high <= 0 else None
    if found is None:
        return term
    scale, form = found[0], split_terms(found[1], unknown_nodes(found[1]))
    width = len(form)
    labels, count = label_leaves([scale, *form], rows, (rows - _FEWEST_ROWS_SAVED) / width)
    sizes = np.bincount(labels)
    if (
        count * width > min(rows * 0.75, rows - _FEWEST_ROWS_SAVED)
        or count * sizes.max() > 8 * rows
        or sizes.max() < width
    ):
        return term
    if not all(value.facts.finite for value in form.values()):
        return term
    order = np.argsort(labels, kind="stable")
    design = (
        np.stack([value.column(rows) for value in form.values()], axis=1) * np.sqrt(-coefficient.column(rows))[:, None]
    )
    padded = np.zeros((count, sizes.max(), width))
    padded[labels[order], np.arange(rows) - (sizes.cumsum() - sizes)[labels[order]]] = design[order]
    factor = np.asarray(np.linalg.qr(padded, mode="r")).T.reshape(width, -1)
    scale, *parts = take_all([scale, *form], np.tile(representatives(labels, count), width))
    return Term(
        -ONE, scale * ops.square(total(data(c) * part for c, part in zip(factor, parts, strict=True))), count * width
    )


def _cost(node: Expr) -> float:
    return sum(inner.op.cost + 4 * reads_state(inner) for inner in walk([node], lambda inner: inner.rows == 1)) - 4


def hoist(expr: Expr, rows: int, moving: set[Expr], space: Workspace) -> Expr:
    """Store the costly parts that repeat between rows, or that do not move, and read them back."""
    stored: dict[Expr, Expr] = {}
    waiting, seen = list(expr.args), set()
    labels_of = (
        {leaf: label_rows([leaf.array], rows, rows / 2) for leaf in leaves([expr]) if leaf.rows > 1}
        if rows * _cost(expr) > _LEAST_WORK_SAVED
        else {}
    )
    while waiting and labels_of:
        node = waiting.pop()
        if (
            node in seen
            or node.rows == 1
            or not node.args
            or (cost := _cost(node)) * rows < _LEAST_WORK_SAVED
            or cost < 6
        ):
            continue
        seen.add(node)
        own = [labels_of[leaf] for leaf in leaves([node]) if leaf.rows > 1]
        labels, count = (
            label_rows([labels for labels, _ in own], rows, rows / 2)
            if all(n < rows for _, n in own)
            else (np.arange(rows), rows)
        )
        if node not in moving or (cost * (rows - count) - 8 * rows > _LEAST_WORK_SAVED):
            stored[node] = load(space.store(take(node, representatives(labels, count)), count)[labels], node.facts)
        else:
            waiting += node.args
    return substitute([expr], stored)[0]


def share_scalars(exprs: list[Expr], space: Workspace) -> list[Expr]:
    """Store the costly parts that are alike in all rows of several of the expressions, and read them back."""
    uses: Counter[Expr] = Counter()
    for expr in exprs:
        uses.update({a: 1 for node in walk([expr]) if node.rows > 1 for a in node.args if a.rows == 1 and a.args})
    shared = [part for part, count in uses.items() if count > 1 and sum(n.op.cost for n in walk([part])) >= 20]
    reads = {part: load(space.slots.new(1), part.facts) for part in shared}
    for part, read in reads.items():
        space.define(read.array, part)
    return substitute(exprs, reads)


def in_runs(expr: Expr, rows: int) -> Expr:
    """The rows of a sum in whichever order gathers least: as they are, slot by slot of some leaf, or across those."""
    tables = [leaf.array for leaf in loads([expr]) if leaf.rows > 1] if rows > 4 * _RUN else []

    def gathers(order: np.ndarray | slice) -> float:
        gaps = [np.diff(table[order]) for table in tables]
        cuts = np.array([[np.count_nonzero(gap), np.count_nonzero(gap != 1)] for gap in gaps]).reshape(-1, 2)
        return np.minimum(cuts.min(axis=1) * _RUN / rows, 1).sum()

    least, best = gathers(slice(None)) - 0.5, None
    for table in tables[:_MOST_ORDERS] if least > 0 else ():
        order = np.argsort(table, kind="stable")
        rank = np.arange(rows) - np.searchsorted(table[order], table[order])
        for option in (order, order[np.argsort(rank, kind="stable")]):
            if (found := gathers(option)) < least:
                least, best = found, option
    return expr if best is None else take(expr, best)
