"""Reverse-mode differentiation of expressions."""

from collections.abc import Callable, Iterable

from pyjags_lite.symbolic import ops
from pyjags_lite.symbolic.expr import LOAD, Expr, as_expr, total, walk


def reads_state(node: Expr) -> bool:
    return node.op is LOAD or node.op is ops.pick


def dependents(roots: Iterable[Expr], is_source: Callable[[Expr], bool]) -> set[Expr]:
    """The nodes that are, or are computed from, a read of the state that ``is_source`` accepts."""
    found: set[Expr] = set()
    for node in walk(roots, lambda node: node.op is ops.beforehand):
        if (reads_state(node) and is_source(node)) or not found.isdisjoint(node.args):
            found.add(node)
    return found


def _partial(node: Expr, position: int) -> Expr:
    exact = node.op.partials(node, *node.args)[position] if node.op.partials else None
    if exact is not None:
        return as_expr(exact)
    # A central difference. Gradients only steer proposals, so its error costs no exactness.
    at = node.args[position]
    step = 1e-5 * abs(at) + 1e-9
    above, below = (node.op(*node.args[:position], at + s, *node.args[position + 1 :]) for s in (step, -step))
    return (above - below) / (2 * step)


def gradient(seeded: list[tuple[Expr, Expr]], is_source: Callable[[Expr], bool]) -> dict[Expr, Expr]:
    """For (expression, weight) pairs, the weighted derivative with respect to each accepted read of the state."""
    roots = [root for root, _ in seeded]
    moving = dependents(roots, is_source)
    incoming: dict[Expr, list[Expr]] = {}
    for root, weight in seeded:
        incoming.setdefault(root, []).append(weight)
    result = {}
    for node in reversed(walk(roots, lambda node: node not in moving)):
        if node not in incoming or node.op.jumps:
            continue
        weight = total(incoming[node])
        if weight.value == 0:
            continue
        if reads_state(node):
            if is_source(node):
                result[node] = weight
            continue
        for position, argument in enumerate(node.args):
            if argument not in moving or (node.op is ops.where and position == 0):
                continue
            if node.op is ops.where:
                share = ops.where(node.args[0], *((weight, 0) if position == 1 else (0, weight)))
            else:
                share = weight * _partial(node, position)
            incoming.setdefault(argument, []).append(share)
    return result
