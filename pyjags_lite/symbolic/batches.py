"""Finding rows that are alike, and joining batches of the same structure."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from pyjags_lite.symbolic.expr import Expr, Facts, apply, data, leaves, load, walk


def number_distinct(column: np.ndarray) -> tuple[np.ndarray, int]:
    """Number the distinct values from 0 in rising order, and count them."""
    if column.dtype.kind in "iub" and (span := int(column.max()) - (least := int(column.min())) + 1) <= 8 * len(column):
        present = np.zeros(span, bool)
        present[shifted := column.astype(np.intp) - least] = True
        ranks = present.cumsum()
        return (ranks - 1)[shifted], int(ranks[-1])
    values, labels = np.unique(column, return_inverse=True)
    return labels, len(values)


def label_rows(columns: Iterable[np.ndarray], rows: int, at_most: float = np.inf) -> tuple[np.ndarray, int]:
    """Give equal rows equal labels from 0, and count the labels. Past ``at_most``, every row counts as distinct."""
    labels, count = np.zeros(rows, np.intp), 1
    for column in columns:
        if len(column) > 1:
            more, extra = number_distinct(column)
            labels, count = (more, extra) if count == 1 else number_distinct(labels * extra + more)
            if count == rows or count > at_most:
                return np.arange(rows), rows
    return labels, count


def label_leaves(roots: Iterable[Expr], rows: int, at_most: float = np.inf) -> tuple[np.ndarray, int]:
    """Label the rows in which these expressions are the same."""
    found = sorted(leaves(roots), key=lambda leaf: leaf.known)  # slots are quicker to number than values
    return label_rows([leaf.array for leaf in found if leaf.rows > 1], rows, at_most)


def representatives(labels: np.ndarray, count: int) -> np.ndarray:
    """The first row with each label."""
    first = np.empty(count, np.intp)
    first[labels[::-1]] = np.arange(len(labels) - 1, -1, -1)
    return first


def split_rows(labels: np.ndarray, count: int) -> list[np.ndarray]:
    """The rows with each label."""
    if count == 1:
        return [np.arange(len(labels))]
    return np.split(np.argsort(labels, kind="stable"), np.bincount(labels, minlength=count).cumsum()[:-1])


def structure(expr: Expr) -> Hashable:
    """Equal for expressions that differ only in what their leaves hold."""
    position = {node: index for index, node in enumerate(walk([expr]))}
    return tuple([(node.known or node.op, node.tag, *[position[a] for a in node.args]) for node in position])


def hull(facts: Iterable[Facts]) -> Facts:
    low, high, finite, continuous = zip(*facts, strict=True)
    return Facts(min(low), max(high), all(finite), any(continuous))


def concatenate(exprs: Sequence[Expr], rows: Sequence[int]) -> Expr:
    """One batch from several of the same structure."""
    new: dict[Expr, Expr] = {}
    for nodes in zip(*[walk([expr]) for expr in exprs], strict=True):
        first = nodes[0]
        if first.args:
            new[first] = apply(first.op, tuple([new[a] for a in first.args]), first.tag)
        elif first.rows == 1 and all([node is first for node in nodes]):
            new[first] = first
        else:
            array = np.concatenate([node.column(count) for node, count in zip(nodes, rows, strict=True)])
            new[first] = data(array) if first.known else load(array, hull(node.facts for node in nodes))
    return new[exprs[0]]
