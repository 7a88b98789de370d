"""Rewrites applied as expressions are built. They keep tails exact and take work out of kernels."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pyjags_lite.symbolic import ops
from pyjags_lite.symbolic.expr import RULES, UNKNOWN, Expr, Facts, Primitive, literal, load
from pyjags_lite.symbolic.terms import ONE, split_terms, unknown_nodes

NAN_SLOT = 0  # the first slot of every state holds NaN
_RISING = (ops.ilogit, ops.ndtr, ops.icloglog, ops.exp)


class Candidates(NamedTuple):
    """The offsets that a stochastic subscript can reach: a block of an array."""

    extents: tuple[int, ...]
    strides: tuple[int, ...]
    facts: Facts = UNKNOWN  # of every candidate

    @property
    def last(self) -> int:
        return sum((extent - 1) * stride for extent, stride in zip(self.extents, self.strides, strict=True))

    def offsets(self) -> np.ndarray:
        grids = np.ix_(*[np.arange(n) * stride for n, stride in zip(self.extents, self.strides, strict=True)])
        return np.ravel(sum(grids))


def rule[Rule: Callable[..., Any]](op: Primitive) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES[op] = function
        return function

    return register


@rule(ops.add)
def _add(a: Expr, b: Expr) -> Expr | None:
    if a.value == 0:
        return b
    if b.known:
        return b + a
    if b.op is ops.neg:
        return a - b.args[0]
    if a.op is ops.neg:
        return b - a.args[0]
    return None


@rule(ops.sub)
def _sub(a: Expr, b: Expr) -> Expr | None:
    if b.value == 0:
        return a
    if a.value == 0:
        return -b
    if a is b and a.facts.finite:
        return literal(0)
    if b.op is ops.neg:
        return a + b.args[0]
    if b.op is ops.sub and b.args[0] is a and a.facts.finite:
        return b.args[1]
    if a.op is ops.add and a.args[0] is b and b.facts.finite:
        return a.args[1]
    if a.value == 1 and b.op in (ops.ilogit, ops.ndtr):
        return b.op(-b.args[0])
    if a.value == 1 and (rest := _rest_of_share(b)) is not None and b.args[1].facts.finite:
        return rest / b.args[1]
    if a.value == 1 and b.op is ops.icloglog:
        return ops.exp(-ops.exp(b.args[0]))
    return None


@rule(ops.neg)
def _neg(a: Expr) -> Expr | None:
    if a.op is ops.neg:
        return a.args[0]
    if a.op is ops.mul and a.args[0].known:
        return -a.args[0] * a.args[1]
    return None


@rule(ops.mul)
def _mul(a: Expr, b: Expr) -> Expr | None:
    if b.known:
        return b * a
    if a.value == 0:
        return a
    if a.value == 1:
        return b
    if a.value == -1:
        return -b
    if a is b:
        return ops.square(a)
    if b.op is ops.neg:
        return -a * b.args[0]
    if a.op is ops.neg:
        return -(a.args[0] * b)
    if b.facts.continuous:  # regrouping changes the last bit, which a discrete value may depend on
        if a.known and b.op is ops.mul and b.args[0].known:
            return (a * b.args[0]) * b.args[1]
        if a.op is ops.exp and b.op is ops.exp and a.rows == b.rows:
            return ops.exp(a.args[0] + b.args[0])
    return None


@rule(ops.div)
def _div(a: Expr, b: Expr) -> Expr | None:
    if b.value == 1:
        return a
    if b.known and a.facts.continuous and b.facts.finite and b.facts.low > 0:
        return (1 / b) * a
    if b.op is ops.exp and b.facts.continuous:
        return a * ops.exp(-b.args[0])
    if a.value == 1 and b.op is ops.div and b.args[0].value == 1:
        return b.args[1]
    if b.op is ops.add and b.args[0].value == 1 and b.args[1].op is ops.exp:  # logistic curves written out
        power = b.args[1].args[0]
        return ops.ilogit(power) if a is b.args[1] else a * ops.ilogit(-power)
    if a.op is ops.ilogit and b.op is ops.ilogit and b.args[0] is -a.args[0]:
        return ops.exp(a.args[0])
    return None


@rule(ops.square)
def _square(a: Expr) -> Expr | None:
    if a.op is ops.sqrt and a.args[0].facts.low >= 0 and a.facts.continuous:
        return a.args[0]
    if a.op is ops.exp:
        return ops.exp(2 * a.args[0])
    return ops.square(a.args[0]) if a.op in (ops.neg, ops.absolute) else None


@rule(ops.sqrt)
def _sqrt(a: Expr) -> Expr | None:
    return ops.exp(0.5 * a.args[0]) if a.op is ops.exp else None


@rule(ops.absolute)
def _absolute(a: Expr) -> Expr | None:
    return a if a.facts.low >= 0 else abs(a.args[0]) if a.op is ops.neg else None


@rule(ops.power)
def _power(a: Expr, b: Expr) -> Expr | None:
    if b.value is not None and b.value * 2 in range(-16, 17):
        if b.value < 0:
            return 1 / a**-b.value
        if b.value % 1:
            return ops.sqrt(a) * a ** (b.value - 0.5)
        if b.value:
            return ops.square(a ** (b.value // 2)) * a ** (b.value % 2) if b.value > 1 else a
        return literal(1)
    if a.facts.low >= 0 and (a.facts.continuous or b.facts.continuous):
        return ops.exp(b * ops.log(a))
    return None


@rule(ops.exp)
def _exp(a: Expr) -> Expr | None:
    return a.args[0] if a.op is ops.log and a.args[0].facts.low >= 0 and a.facts.continuous else None


def _has_cheap_log(a: Expr) -> bool:
    return a.known or a.op in (ops.exp, ops.ilogit, ops.ndtr) or ops.log(a).op is not ops.log


def _rest_of_share(p: Expr) -> Expr | None:
    """The b of a / (a + b). A negative binomial multiplies the log of that share by a, and so its rounding error."""
    if p.op is ops.div and p.args[1].op is ops.add and p.args[0] in (terms := p.args[1].args):
        return terms[terms[0] is p.args[0]]
    return None


@rule(ops.log)
def _log(a: Expr) -> Expr | None:
    if not a.args:
        return None
    first, last = a.args[0], a.args[-1]
    if a.op is ops.exp:
        return first
    if a.op is ops.ilogit:
        return -ops.softplus(-first)
    if a.op is ops.ndtr:
        return ops.log_ndtr(first)
    if a.op is ops.add and first.value == 1:
        return ops.softplus(last.args[0]) if last.op is ops.exp else ops.log1p(last)
    if a.op is ops.sub and first.value == 1 and last.op is ops.exp:
        return ops.log(-ops.expm1(last.args[0]))
    if a.op is ops.sqrt:
        return 0.5 * ops.log(first)
    if a.op is ops.square:
        return 2 * ops.log(abs(first))
    if (rest := _rest_of_share(a)) is not None:
        return -ops.log1p(rest / first)
    if a.op in (ops.mul, ops.div) and first.facts.low >= 0 and last.facts.low >= 0:
        bounded = first.facts.finite and last.facts.finite
        if bounded and (_has_cheap_log(first) or _has_cheap_log(last)):
            return ops.log(first) + ops.log(last) if a.op is ops.mul else ops.log(first) - ops.log(last)
    return None


@rule(ops.log1p)
def _log1p(a: Expr) -> Expr | None:
    if a.op is ops.neg and a.args[0].op in (ops.ilogit, ops.ndtr, ops.icloglog):
        return ops.log(1 - a.args[0])
    if a.op is ops.neg and a.args[0].op is ops.sub and a.args[0].args[0].value == 1:
        return ops.log(a.args[0].args[1])
    if a.op is ops.neg and (rest := _rest_of_share(a.args[0])) is not None:
        return -ops.log1p(a.args[0].args[0] / rest)
    return ops.softplus(a.args[0]) if a.op is ops.exp else None


@rule(ops.ilogit)
def _ilogit(a: Expr) -> Expr | None:
    if a.op is ops.log and a.args[0].facts.low >= 0 and a.args[0].facts.finite:
        return a.args[0] / (1 + a.args[0])
    return None


@rule(ops.less)
def _less(a: Expr, b: Expr) -> Expr | None:
    return literal(1) if (b.value == math.inf and a.facts.finite) or (a.value == -math.inf and b.facts.finite) else None


@rule(ops.at_most)
def _at_most(a: Expr, b: Expr) -> Expr | None:
    if a.known and b.op is ops.minimum:
        return (a <= b.args[0]) & (a <= b.args[1])
    if a.value == 0 and b.op is ops.sub and b.args[0].op is b.args[1].op and b.args[0].op in _RISING and b.facts.finite:
        return b.args[1].args[0] <= b.args[0].args[0]
    return literal(1) if a is b and a.facts.finite else None


@rule(ops.cancelling)
def _cancelling(a: Expr) -> Expr | None:
    if a.op is ops.add or a.op is ops.sub:
        terms = split_terms(a, unknown_nodes(a))
        return terms.get(ONE) if len(terms) == 1 else None
    return a


def _is_truth(a: Expr) -> bool:
    return a.op in (ops.less, ops.at_most, ops.equal, ops.both, ops.either)


@rule(ops.both)
def _both(a: Expr, b: Expr) -> Expr | None:
    if b.known:
        return b & a
    if a.value == 0:
        return a
    return b if (a.value is not None or a is b) and _is_truth(b) else None


@rule(ops.either)
def _either(a: Expr, b: Expr) -> Expr | None:
    if b.known:
        return b | a
    if a.value is not None and a.value != 0:
        return literal(1)
    return b if (a.value == 0 or a is b) and _is_truth(b) else None


@rule(ops.where)
def _where(condition: Expr, a: Expr, b: Expr) -> Expr | None:
    if condition.value is not None:
        return a if condition.value else b
    return a if a is b else None


@rule(ops.wall)
def _wall(holds: Expr) -> Expr | None:
    return ops.wall(holds.args[0]) + ops.wall(holds.args[1]) if holds.op is ops.both else None


@rule(ops.pick)
def _pick(first: Expr, offset: Expr, candidates: Candidates) -> Expr | None:
    if not offset.known:
        return None
    inside = (offset.array >= 0) & (offset.array <= candidates.last) & (offset.array == np.floor(offset.array))
    return load(np.where(inside, first.array + offset.array, NAN_SLOT), candidates.facts if inside.all() else UNKNOWN)
