"""Partial evaluation: an expression's value when only some of what it reads is known. NaN stands for the rest."""

from collections.abc import Mapping, Sequence

import numpy as np

from pyjags_lite.symbolic import Expr, data, ops


def _result(node: Expr, arguments: list[np.ndarray]) -> np.ndarray:
    assert node.op.numpy
    result, first, last = np.asarray(node.op.numpy(*arguments), float), arguments[0], arguments[-1]
    if node.op is ops.add or node.op is ops.sub:  # an infinite term decides a sum
        if node.facts.finite:
            return result
        last = last if node.op is ops.add else -last
        return np.where(
            np.isnan(first) & np.isinf(last), last, np.where(np.isinf(first) & np.isnan(last), first, result)
        )
    if node.op is ops.where:
        return np.where(np.isnan(first), np.nan, result)
    if node.op is ops.mul:
        return result
    unknown = np.isnan(first)
    for argument in arguments[1:]:
        unknown = unknown | np.isnan(argument)
    return np.where(unknown & (result != 0) if node.op is ops.both else unknown, np.nan, result)


def partly_evaluate(
    nodes: Sequence[Expr], rows: np.ndarray, given: Mapping[Expr, np.ndarray], image: np.ndarray
) -> np.ndarray:
    """The last node of a ``walk`` in these rows, from the ``given`` loads and the values that the image fixes."""
    found = dict(given)
    with np.errstate(all="ignore"):
        for node in nodes:
            if node.op is ops.pick:
                found[node] = image[ops.pick(*[data(found[a]) for a in node.args], tag=node.tag).array]
            elif node.args:
                found[node] = _result(node, [found[a] for a in node.args])
            elif node not in found:
                entries = node.array[rows] if node.rows > 1 else node.array
                found[node] = entries if node.known else image[entries]
    result = found[nodes[-1]]
    return np.broadcast_to(np.where(result < np.inf, result, np.nan), len(rows))  # an unknown wall would undo +Inf
