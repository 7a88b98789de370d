"""Reads from the factors what must hold of several nodes for the density not to vanish, however that is written."""

from collections.abc import Callable, Iterator, Mapping
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from pyjags_lite.graph.density.densities import Factor
from pyjags_lite.graph.nodes import Constraint, Nodes
from pyjags_lite.native.evaluate import picked_values
from pyjags_lite.symbolic import INF, Expr, ops, take, walk
from pyjags_lite.symbolic.expr import LOAD

_COMPARISONS = (ops.less, ops.at_most, ops.equal)
_EQUAL_WITHIN = 1e-12  # a tolerance this fine allows for rounding, and leaves no room to move
_PROHIBITIVE = 20.0  # a loss of log density that no update of one node will take


class Kind(IntEnum):
    SUPPORT = 0  # the form is at least zero, by the support of an observation's law or by a truncation
    BOUND = 1  # the same, by a comparison that the model makes
    BAND = 2  # it stays near zero, or between limits
    EXACT = 3  # it is zero


class Demand(NamedTuple):
    form: Expr  # with a row for each of ``rows``
    kind: Kind
    factor: Factor
    rows: np.ndarray


class Certain:
    """What is certain of an expression's nodes before any unknown has a value. NaN stands for the rest."""

    def __init__(self, expr: Expr, image: np.ndarray) -> None:
        self._expr, self._image, self.nodes = expr, image, walk([expr])
        self._values: dict[Expr, np.ndarray] = {}
        for node in self.nodes:
            self._values[node] = self._value(node, [self._values[a] for a in node.args])

    def given(self, assumed: Mapping[Expr, np.ndarray | float]) -> np.ndarray:
        """The expression's value if some of its nodes have these values."""
        new = {node: np.asarray(value, float) for node, value in assumed.items()}
        for node in self.nodes:
            if node not in new and not new.keys().isdisjoint(node.args):
                value = self._value(node, [new.get(a, self._values[a]) for a in node.args])
                if not np.isnan(value).all():
                    new[node] = value
        return new.get(self._expr, self._values[self._expr])

    @np.errstate(all="ignore")
    def _value(self, node: Expr, args: list[np.ndarray]) -> np.ndarray:
        if node.op is ops.pick:
            return picked_values(node, args[0], args[1], self._image)
        if node.op.numpy is None:
            return np.full(1, np.nan) if node.args else node.array if node.known else self._image[node.array]
        first, last, value = args[0], args[-1], np.asarray(node.op.numpy(*args), float)
        if node.op in (ops.add, ops.sub):
            return np.where((first == -INF) | (last == (-INF if node.op is ops.add else INF)), -INF, value)
        if node.op.jumps or node.op in (ops.where, ops.wall):
            unknown = np.isnan(first) | (np.isnan(last) & (node.op is not ops.where))
            if node.op in (ops.both, ops.either):
                unknown &= ~((first == 0) | (last == 0) if node.op is ops.both else (abs(first) > 0) | (abs(last) > 0))
            return np.where(unknown, np.nan, value)
        return value


def _negated(node: Expr) -> Expr | None:
    is_test = node.op is ops.equal and node.args[1].value == 0 and node.args[0].op in (*_COMPARISONS, ops.abrupt)
    return node.args[0] if is_test else None


def _held_near_zero(comparison: Expr) -> Expr | None:
    """The x of |x| < c, where the simplifier drops the bars from an x that cannot be negative."""
    size, limit = comparison.args
    if limit.known and size.op is ops.absolute:
        return size.args[0]
    return size if limit.known and size.facts.low >= 0 and limit.facts.high <= _EQUAL_WITHIN else None


def compared_in(expr: Expr) -> Iterator[Expr]:
    """The differences that an expression tests, or measures the size of."""
    for node in walk([expr]):
        if node.op in (ops.square, ops.absolute):
            yield node.args[0]
        elif node.op in _COMPARISONS:
            yield node.args[1] - node.args[0]


def tests_an_equality(expr: Expr) -> bool:
    """One comparison for equality, or two that may amount to it."""
    tests = [_tested(node) for node in walk([expr]) if node.op is ops.abrupt]
    return len(tests) > 1 or any(t.op is ops.equal or (t.args and t.args[0].op is ops.absolute) for t in tests)


def demands(
    factor: Factor, image: np.ndarray, matters: Callable[[Expr], bool], tested: np.ndarray | None = None
) -> Iterator[Demand]:
    """The factor's demands on the forms that ``matters`` accepts. ``tested`` marks slots that hold a test's result."""
    nodes, constraint = walk([factor.expr]), factor.origin if isinstance(factor.origin, Constraint) else None
    written = {_tested(node) for node in nodes if node.op is ops.abrupt}
    origin, certain = factor.origin, None
    bounded = factor.observed or (isinstance(origin, Nodes) and len(origin.truncation.ends + origin.censoring.ends) > 1)
    for node in nodes:
        if node.op in _COMPARISONS and _negated(node) is None and (bounded or node in written):
            trial, form = node, node.args[1] - node.args[0]
        elif node.op in (ops.square, ops.absolute) and factor.observed and not node.facts.continuous:
            trial, form = node, node.args[0]  # as in a normal density of huge precision
        elif node.op is ops.mul and node.args[0].known and node.args[0].facts.low == -INF:
            trial = form = node.args[1]  # as in a binomial density with a probability of 1
        elif node.op is LOAD and tested is not None and factor.observed and tested[node.array].any():
            trial = form = node
        else:
            continue
        if not matters(form):
            continue
        certain = certain or Certain(factor.expr, image)
        off, on = (np.broadcast_to(certain.given({trial: value}), factor.rows) for value in (0, 1))
        needs_on, needs_off = (off == -INF) & (on != -INF), (on == -INF) & (off != -INF)
        with np.errstate(invalid="ignore"):
            stiff = (abs(on - off) > _PROHIBITIVE) & ~needs_on & ~needs_off
        found = [(form, Kind.BAND, stiff)]
        if node.op is LOAD:
            found.append((form, Kind.BAND, needs_on | needs_off))
        elif node.op not in _COMPARISONS:
            found.append((form, Kind.EXACT if node.op is ops.mul else Kind.BAND, needs_off))
        elif node.op is ops.equal:
            found += [(form, Kind.EXACT, needs_on), (form, Kind.BOUND, needs_off & (not form.facts.continuous))]
        elif (inner := _held_near_zero(node)) is not None:
            exact = node.args[1].facts.high <= _EQUAL_WITHIN or (constraint is not None and constraint.is_sum)
            found = [(inner, Kind.BAND, stiff), (inner, Kind.EXACT if exact else Kind.BAND, needs_on)]
            found.append((form, Kind.BOUND, needs_off & (not form.facts.continuous)))
        elif constraint and node not in written:  # the cuts of dinterval
            found.append((form, Kind.BAND, (on != 0) | (off != 0)))
        else:
            kind = Kind.BOUND if node in written else Kind.SUPPORT
            found += [(form, kind, needs_on), (-form, kind, needs_off)]
        for own, kind, marks in found:
            if len(rows := marks.nonzero()[0]):
                yield Demand(take(own, rows), kind, factor, rows)


def _tested(abrupt: Expr) -> Expr:
    inner = _negated(abrupt.args[0])
    return abrupt.args[0] if inner is None else inner
