"""Expressions over batches of rows: building, simplifying and differentiating them."""

from pyjags_lite.symbolic import ops, rules
from pyjags_lite.symbolic.expr import (
    INF,
    Expr,
    Facts,
    Operand,
    as_expr,
    data,
    literal,
    load,
    loads,
    substitute,
    take,
    take_all,
    total,
    walk,
)

__all__ = [
    "INF",
    "Expr",
    "Facts",
    "Operand",
    "as_expr",
    "data",
    "literal",
    "load",
    "loads",
    "ops",
    "rules",
    "substitute",
    "take",
    "take_all",
    "total",
    "walk",
]
