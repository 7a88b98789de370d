"""Sums out latent counts with no upper limit, such as the abundances of an N-mixture model, and redraws them.

It takes a count N whose log conditional is a N + sum_m w_m lgamma(N + c_m), with whole w and known c: a Poisson
prior and binomial children, however they are written. The ratio of successive terms is then
exp(a) prod_m (N + c_m)^w_m. Where that ratio is proved to fall, a geometric series bounds what is left of the sum,
which stops only when that bound is below rounding error.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pyjags_lite.graph.densities import Free
from pyjags_lite.graph.joint import Joint
from pyjags_lite.library.workspace import Workspace
from pyjags_lite.native.definitions import Routine, RoutineCall
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.runtime import Packed, Pointer, Word, at, doubles, slots, uniform, unpack
from pyjags_lite.samplers.summed import Summed, unreachable
from pyjags_lite.samplers.update import Declined, Update
from pyjags_lite.symbolic import Expr, data, load, loads, ops, substitute, take, total
from pyjags_lite.symbolic.batches import label_rows, split_rows
from pyjags_lite.symbolic.derivative import dependents
from pyjags_lite.symbolic.terms import ONE, split_terms, unknown_nodes

_TABULATED = 96  # ratios kept for each node
_NEGLIGIBLE = 1e-17
_LARGEST_WHOLE = 2.0**53


class _Plan(NamedTuple):
    count: Word
    nodes: Word
    lowest: Word  # possible value of each
    width: Word  # of the next two tables (node, m)
    shifts: Word
    weights: Word
    ratios: Word  # (node, step above the lowest value), without exp(a); Inf where it overflows
    log_ratios: Word
    slopes: Word  # the first slot of a


def _shift(expr: Expr, count: Expr) -> Expr | None:
    """The known c, if the expression is count + c."""
    terms = split_terms(expr, unknown_nodes(expr))
    return terms.get(ONE, data(0)) if terms.pop(count, None) is ONE and set(terms) <= {ONE} else None


class _Terms:
    """The terms of the log density in which a group of counts appears."""

    def __init__(self, free: Free, size: int) -> None:
        self.number = np.full(size, -1)
        self.number[free.slots] = np.arange(len(free.slots))
        self.lowest, self._free = free.limits[0].copy(), free  # type: ignore[index]
        self.rest: list[tuple[Expr, int]] = []
        self.slopes: list[tuple[Expr, np.ndarray]] = []
        self.gammas: list[np.ndarray] = []  # rows of node, c and w

    def add(self, expr: Expr, rows: int) -> bool:
        reads = [leaf for leaf in loads([expr]) if (self.number[leaf.array] >= 0).any()]
        nodes = np.array([self.number[leaf.column(rows)] for leaf in reads]).reshape(-1, rows)
        for chosen in split_rows(*label_rows(nodes >= 0, rows)):
            own = nodes[:, chosen][nodes[:, chosen[0]] >= 0]
            if not len(own):
                self.rest.append((take(expr, chosen), len(chosen)))
            elif (own != own[0]).any() or not self._add_rows(take(expr, chosen), own[0]):
                return False
        return True

    def _add_rows(self, expr: Expr, nodes: np.ndarray) -> bool:
        count = load(self._free.slots[nodes], self._free.facts)
        expr = substitute([expr], {leaf: count for leaf in loads([expr]) if np.array_equal(leaf.array, count.array)})[0]
        for atom, coefficient in split_terms(expr, dependents([expr], lambda node: node is count)).items():
            if atom is ONE:
                self.rest.append((coefficient, len(nodes)))
            elif atom is count and coefficient.facts.finite:
                self.slopes.append((coefficient, nodes))
            elif atom.op is ops.lgamma and coefficient.known and (shift := _shift(atom.args[0], count)) is not None:
                self.gammas.append(np.array([nodes, shift.column(len(nodes)), coefficient.column(len(nodes))]))
            elif (
                atom.op is ops.wall
                and (test := atom.args[0]).op is ops.at_most
                and (shift := _shift(test.args[1] - test.args[0], count)) is not None
            ):
                np.maximum.at(self.lowest, nodes, np.ceil(-shift.column(len(nodes))))
            else:
                return False
        return True

    def tables(self) -> tuple[np.ndarray, np.ndarray]:
        """(node, m) tables of c, rising, and of w."""
        nodes, shifts, weights = np.hstack(self.gammas)
        labels, count = label_rows([nodes, shifts], len(nodes))
        merged = np.zeros((2, count))
        merged[:, labels] = nodes, shifts
        owner = merged[0].astype(np.intp)
        sizes = np.bincount(owner, minlength=len(self.lowest))
        rank = np.arange(count) - (sizes.cumsum() - sizes)[owner]
        table = np.stack([np.full((len(sizes), sizes.max()), fill) for fill in (1.0, 0.0)])
        table[:, owner, rank] = merged[1], np.bincount(labels, weights)
        return table[0], table[1]


def propose(joint: Joint, free: Free, summed: Summed) -> Summed | Declined:
    """``summed`` with this group summed out as well."""
    if free.limits is None or (free.limits[0] < 0).any() or np.isfinite(free.limits[1]).any():
        return Declined("it is not a count without an upper limit")
    size = joint.graph.space.slots.size
    terms = _Terms(free, size)
    if unreachable([*joint.stored, *summed.steps], summed.factors, size)[free.slots].any():
        return Declined("other steps need its value")
    if not all(terms.add(expr, rows) for expr, rows in summed.factors) or not terms.gammas or not terms.slopes:
        return Declined("its log conditional is not a multiple of it plus log factorials")
    shifts, weights = terms.tables()
    # Each rising factor of the ratio must be outweighed by a falling one that is closer to zero.
    falling = (weights.cumsum(axis=1) <= 0).all() and (weights.sum(axis=1) < 0).all()
    if not falling or (weights % 1).any() or (terms.lowest[:, None] + shifts <= 0).any():
        return Declined("no bound on the tail of its sum is proved")
    space, count = Workspace(joint.graph.space.slots), len(free.slots)
    parts = np.concatenate([space.store(slope, len(nodes)) for slope, nodes in terms.slopes])
    slope = total(map(load, space.sum_by(parts, np.concatenate([nodes for _, nodes in terms.slopes]), count)))
    space.define(slopes := space.slots.new(count), slope)
    values = terms.lowest[:, None] + np.arange(_TABULATED)
    logs = sum(w[:, None] * np.log(values + c[:, None]) for c, w in zip(shifts.T, weights.T, strict=True))
    with np.errstate(over="ignore"):
        shifts, weights, ratios, logs = map(np.ascontiguousarray, (shifts, weights, np.exp(logs), logs))
    plan = Packed(
        _Plan(
            count, free.slots.astype(np.int32), terms.lowest, shifts.shape[1], shifts, weights, ratios, logs, slopes[0]
        )
    )
    results = space.slots.new(1 + count)
    space.steps.append(RoutineCall(_SUMS, slopes[:1], results[:1], count, 1 + count, plan.address))
    redraw = Update(
        "summed out, then redrawn", "each is a count whose sum has a tail that can be bounded", [free], _redraw, plan
    )
    factors = [*terms.rest, (load(results[:1]), 1)]
    return Summed(factors, [*summed.free, free], [*summed.steps, *space.steps], [*summed.redraws, redraw])


@native
def _log_ratio(plan: _Plan, node: int, value: float) -> float:
    """Of the term after ``value`` to the term at it, without a. With many surveys, either part alone overflows."""
    step = value - doubles(plan.lowest)[node]
    if step < _TABULATED:
        return doubles(plan.log_ratios)[node * _TABULATED + int(step)]
    log_ratio = 0.0
    for m in range(node * plan.width, (node + 1) * plan.width):
        log_ratio += doubles(plan.weights)[m] * math.log(value + doubles(plan.shifts)[m])
    return log_ratio


@native
def _log_change(plan: _Plan, node: int, slope: float, start: float, end: float) -> float:
    change = slope * (end - start)
    for m in range(node * plan.width, (node + 1) * plan.width):
        shift = doubles(plan.shifts)[m]
        change += doubles(plan.weights)[m] * (math.lgamma(end + shift) - math.lgamma(start + shift))
    return change


@native
def _walk(plan: _Plan, node: int, slope: float, stop: float, strided: bool, near: bool) -> tuple[float, float, float]:
    """Add terms until their sum passes ``stop`` or the rest is negligible.

    Returns the log of the term that they are measured against, over the lowest value's; their sum; and the value
    that the walk stopped at, or else the mean. Unless ``near``, they are measured against the mode's.
    """
    rate, lowest, ratios = math.exp(slope), doubles(plan.lowest)[node], at(doubles(plan.ratios), node * _TABULATED)
    if near and rate * ratios[_TABULATED // 3] < 1 and rate * ratios[0] < 1e6:
        term, summed, moment = 1.0, 0.0, 0.0
        for step in range(_TABULATED):
            summed, moment, ratio = summed + term, moment + step * term, rate * ratios[step]
            term *= ratio
            if summed > stop:
                return 0.0, summed, lowest + step
            if term < _NEGLIGIBLE * (1 - ratio) * summed:
                return 0.0, summed, lowest + moment / summed
    # The mass is far from the lowest value: find the mode, and work outwards from it.
    below, mode = lowest - 1, lowest
    while slope + _log_ratio(plan, node, mode) > 0 and mode < _LARGEST_WHOLE:
        below, mode = mode, 2 * mode - lowest + 1
    if not (mode < _LARGEST_WHOLE and rate >= 0):
        return math.nan, math.nan, math.nan
    while mode - below > 1:
        middle = np.floor((below + mode) / 2)
        below, mode = (middle, mode) if slope + _log_ratio(plan, node, middle) > 0 else (below, middle)
    curvature = 0.0
    for m in range(node * plan.width, (node + 1) * plan.width):
        curvature -= doubles(plan.weights)[m] / (mode + doubles(plan.shifts)[m])
    # Over a smooth bell, every stride-th term gives the sum to within exp(-2 pi^2 (sd / stride)^2) of it.
    spread = 1 / math.sqrt(curvature)
    stride = max(1.0, np.floor(spread / 2)) if strided and mode - lowest > 10 * spread else 1.0
    summed, moment = 0.0, 0.0
    for direction in (stride, -stride):
        value, term = mode if direction > 0 else mode - stride, 1.0
        while value >= lowest and term > _NEGLIGIBLE / (1 + spread):
            term = math.exp(_log_change(plan, node, slope, mode, value))
            summed, moment = summed + stride * term, moment + stride * term * value
            if summed > stop:
                return 0.0, summed, value
            value += direction
    return _log_change(plan, node, slope, lowest, mode), summed, moment / summed


@native
def _sum(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, address: int) -> None:
    """y is the log of the product of the sums, but for a constant, and then each count's mean."""
    plan, log_sum, product = unpack(address, _Plan), 0.0, 1.0
    for node in range(plan.count):
        scale, summed, y[1 + node] = _walk(plan, node, x[node], math.inf, True, True)
        log_sum, product = log_sum + scale + x[node] * doubles(plan.lowest)[node], product * summed
        if product > 1e100:
            log_sum, product = log_sum + math.log(product), 1.0
    y[0] = log_sum + math.log(product)


@native
def _sum_back(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, address: int) -> None:
    for node in range(unpack(address, _Plan).count):
        dx[node] += dy[0] * y[1 + node]
    dy[0] = 0


@native
def _redraw(state: Pointer, address: int) -> None:
    plan = unpack(address, _Plan)
    for node in range(plan.count):
        slope = state[plan.slopes + node]
        scale, summed, _ = _walk(plan, node, slope, math.inf, False, True)
        value = _walk(plan, node, slope, uniform(state) * summed, False, scale == 0)[2]  # by the same measure
        if value == np.floor(value):
            state[slots(plan.nodes)[node]] = value


_SUMS = Routine("sum over counts", _sum, _sum_back)
