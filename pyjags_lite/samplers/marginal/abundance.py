"""Sums out latent counts with no upper limit, such as the abundances of an N-mixture model, and redraws them.

It takes a count N whose log conditional is a N + sum_m w_m lgamma(N + c_m), with whole w and known c: a Poisson
prior and binomial children, however they are written. The ratio of successive terms is then
exp(a) prod_m (N + c_m)^w_m. Where that ratio is proved to fall, a geometric series bounds what is left of the sum,
which stops only when that bound is below rounding error.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyjags_lite.graph.density.densities import ParameterBlock
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.library.workspace import Workspace
from pyjags_lite.native.definitions import Definition, Routine, RoutineCall, Step
from pyjags_lite.native.numba_cache import native, native_inline, native_sums
from pyjags_lite.native.records import Doubles, Packed, SlotList, unpack
from pyjags_lite.native.runtime import Pointer, at, exponential, uniform
from pyjags_lite.samplers.gradient.objective import Summand
from pyjags_lite.samplers.marginal.circuit.lists import spans
from pyjags_lite.samplers.summed import Summed, unreachable
from pyjags_lite.samplers.update import Update
from pyjags_lite.symbolic import INF, Expr, data, load, loads, ops, substitute, take, total
from pyjags_lite.symbolic.batches import label_rows, representatives, split_rows
from pyjags_lite.symbolic.derivative import dependents
from pyjags_lite.symbolic.ops import HALF_LOG_TWO_PI
from pyjags_lite.symbolic.terms import ONE, split_terms, unknown_nodes

_TABULATED = 96  # ratios kept for each node, which covers the counts that are summed term by term
_NEGLIGIBLE = 1e-17  # of a sum: below its rounding error
_AT_A_TIME = 16  # terms, far from the lowest value; the routines' results are followed by room for as many
_LEAST_STIRLING = 16  # from which the series is right to rounding error
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_NEWTON_STEPS = 12  # after which the mode is found by bisection
_LARGEST_WHOLE = 2.0**53  # past which a double cannot count


class _Plan(NamedTuple):
    sums: int
    nodes: SlotList
    lowest: Doubles  # possible value of each
    width: int  # of the next two tables (node, m)
    shifts: Doubles
    weights: Doubles
    ratios: Doubles  # (node, step above the lowest value), without exp(a); Inf where it overflows
    log_ratios: Doubles
    slopes: SlotList  # a


def _shift(expr: Expr, count: Expr) -> Expr | None:
    """The known c, if the expression is count + c."""
    terms = split_terms(expr, unknown_nodes(expr))
    return terms.get(ONE, data(0)) if terms.pop(count, None) is ONE and set(terms) <= {ONE} else None


class _Terms:
    """The terms of the log density in which a group of counts appears, each with the factor's row that it is from."""

    def __init__(self, free: ParameterBlock, size: int) -> None:
        self._number, self._free = np.full(size, -1), free
        self._number[free.slots] = np.arange(len(free.slots))
        self.node_of = np.zeros(0, np.intp)  # each row of the factors, or -1
        self.rest: list[tuple[Expr, np.ndarray]] = []  # with their rows
        self.slopes: list[tuple[Expr, np.ndarray]] = []
        self.gammas = [np.zeros((3, 0))]  # columns of row, c and w
        self.floors = [np.zeros((2, 0))]  # columns of row, and the lowest value that it allows

    def add(self, expr: Expr, rows: int) -> bool:
        reads = [leaf for leaf in loads([expr]) if (self._number[leaf.array] >= 0).any()]
        nodes, first = (
            np.array([self._number[leaf.column(rows)] for leaf in reads], np.intp).reshape(-1, rows),
            len(self.node_of),
        )
        self.node_of = np.append(self.node_of, nodes.max(axis=0, initial=-1))
        for chosen in split_rows(*label_rows(nodes >= 0, rows)):
            own = nodes[:, chosen][nodes[:, chosen[0]] >= 0]
            if not len(own):
                self.rest.append((take(expr, chosen), first + chosen))
            elif (own != own[0]).any() or not self._add_rows(take(expr, chosen), first + chosen):
                return False
        return True

    def _add_rows(self, expr: Expr, rows: np.ndarray) -> bool:
        count = load(self._free.slots[self.node_of[rows]], self._free.facts)
        expr = substitute([expr], {leaf: count for leaf in loads([expr]) if np.array_equal(leaf.array, count.array)})[0]
        for atom, coefficient in split_terms(expr, dependents([expr], lambda node: node is count)).items():
            if atom is ONE:
                self.rest.append((coefficient, rows))
            elif atom is count and coefficient.facts.finite:
                self.slopes.append((coefficient, rows))
            elif atom.op is ops.lgamma and coefficient.known and (shift := _shift(atom.args[0], count)) is not None:
                self.gammas.append(np.array([rows, shift.column(len(rows)), coefficient.column(len(rows))]))
            elif (
                atom.op is ops.wall
                and (test := atom.args[0]).op is ops.at_most
                and (shift := _shift(test.args[1] - test.args[0], count)) is not None
            ):
                self.floors.append(np.array([rows, np.ceil(-shift.column(len(rows)))]))
            else:
                return False
        return True

    def sums(self, space: Workspace, omitted: np.ndarray) -> tuple[_Plan, Expr] | None:
        """The sum over each node, then that without each ``omitted`` row, if their tails can be bounded.

        With them comes the part of the log of each sum that does not vary.
        """
        count = len(self._free.slots)
        nodes = np.append(np.arange(count), self.node_of[omitted])
        sum_without = np.full(len(self.node_of), -1)
        sum_without[omitted] = np.arange(count, len(nodes))
        rows, shifts, weights = np.hstack(self.gammas)
        owners, lacking = self.node_of[rows.astype(np.intp)], sum_without[rows.astype(np.intp)]
        whole, taken = _tables(owners, shifts, weights, count)[:, nodes], lacking >= 0
        shifts, weights = _tables(
            np.append(np.arange(len(nodes)).repeat(whole.shape[2]), lacking[taken]),
            np.append(whole[0], shifts[taken]),
            np.append(whole[1], -weights[taken]),
            len(nodes),
        )
        lowest = self._lowest(nodes, sum_without)
        # Each rising factor of the ratio must be outweighed by a falling one that is closer to zero.
        falling = (weights.cumsum(axis=1) <= 0).all() and (weights.sum(axis=1) < 0).all()
        if not falling or (weights % 1).any() or (lowest[:, None] + shifts <= 0).any():
            return None
        parts, rows = _stored(space, self.slopes)
        slope = total(map(load, space.sum_by(parts, self.node_of[rows], count)[:, nodes]))
        if (taken := sum_without[rows] >= 0).any():
            slope -= total(map(load, space.sum_by(parts[taken], sum_without[rows[taken]], len(nodes))))
        space.define(slopes := space.slots.new(len(nodes)), slope)
        values = lowest[:, None] + np.arange(_TABULATED)
        logs = sum(w[:, None] * np.log(values + c[:, None]) for c, w in zip(shifts.T, weights.T, strict=True))
        with np.errstate(over="ignore"):
            plan = _Plan(
                sums=len(nodes),
                nodes=self._free.slots,
                lowest=lowest,
                width=shifts.shape[1],
                shifts=shifts,
                weights=weights,
                ratios=np.exp(logs),
                log_ratios=np.asarray(logs),
                slopes=slopes,
            )
        return plan, total(data(w) * ops.lgamma(data(lowest + c)) for c, w in zip(shifts.T, weights.T, strict=True))

    def _lowest(self, nodes: np.ndarray, sum_without: np.ndarray) -> np.ndarray:
        """The sum without the row that sets a node's lowest value starts from the next highest floor."""
        rows, floors = np.hstack(self.floors)
        order = np.argsort(floors)
        rows, floors = rows[order].astype(np.intp), floors[order]
        setter, owners = np.full(len(self._free.slots), -1), self.node_of[rows]
        setter[owners] = rows
        lowest, others = np.tile(self._free.limits[0], (2, 1))  # type: ignore[index]
        np.maximum.at(lowest, owners, floors)
        np.maximum.at(others, owners, np.where(setter[owners] == rows, -INF, floors))
        return np.where(
            np.append(sum_without, -1)[setter[nodes]] == np.arange(len(nodes)), others[nodes], lowest[nodes]
        )


def _stored(space: Workspace, terms: list[tuple[Expr, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """A slot for each row of the terms, and that row."""
    return np.hstack([np.array([space.store(expr, len(rows)), rows]) for expr, rows in terms])  # type: ignore[return-value]


def _tables(nodes: np.ndarray, shifts: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """(node, m) tables of c, rising, and of w."""
    labels, distinct = label_rows([nodes, shifts], len(nodes))
    merged, chosen = np.bincount(labels, weights), representatives(labels, distinct)
    chosen, merged = chosen[merged != 0], merged[merged != 0]
    order = np.lexsort([shifts[chosen], nodes[chosen]])
    chosen, merged = chosen[order], merged[order]
    sizes = np.bincount(nodes[chosen], minlength=count)
    table = np.stack([np.full((count, int(sizes.max(initial=1))), fill) for fill in (1.0, 0.0)])
    table[:, nodes[chosen], spans(sizes)[1]] = shifts[chosen], merged
    return table


def _find_terms(free: ParameterBlock, factors: Sequence[Summand], steps: Sequence[Step], size: int) -> _Terms | None:
    if free.limits is None or (free.limits[0] < 0).any() or np.isfinite(free.limits[1]).any():
        return None
    terms = _Terms(free, size)
    fits = not unreachable(steps, factors, size)[free.slots].any() and all(terms.add(*factor) for factor in factors)
    return terms if fits and len(terms.gammas) > 1 and terms.slopes else None


def propose(joint: Joint, free: ParameterBlock, summed: Summed) -> Summed | None:
    """``summed`` with this group summed out as well."""
    space, count = Workspace(joint.graph.space.slots), len(free.slots)
    terms = _find_terms(free, summed.factors, [*joint.stored, *summed.steps], space.slots.size)
    if not terms or not (found := terms.sums(space, np.zeros(0, np.intp))):
        return None
    plan, results = Packed(found[0]), space.slots.new(1 + count + _AT_A_TIME)
    space.steps.append(RoutineCall(_SUMS, plan.record.slopes[:1], results[:1], count, 1 + count, plan.address))
    reason = "each is a count whose sum has a tail that can be bounded"
    redraw = Update("summed out, then redrawn", reason, [free], _redraw, plan)
    factors = [*[(expr, len(rows)) for expr, rows in terms.rest], (found[1], count), (load(results[:1]), 1)]
    return Summed(factors, [*summed.free, free], [*summed.steps, *space.steps], [*summed.redraws, redraw])


class LeftOut(NamedTuple):
    """Steps that compute the log of a sum with each of some factors, over that without it."""

    factors: np.ndarray  # their slots
    results: np.ndarray
    steps: list[Step]
    plan: Packed[_Plan]  # which the steps point into


def leave_out(joint: Joint, free: ParameterBlock, observations: np.ndarray) -> LeftOut | None:
    space, count = Workspace(joint.graph.space.slots), len(free.slots)
    terms = _find_terms(free, [(factor.expr, factor.rows) for factor in joint.factors], joint.stored, space.slots.size)
    if not terms:
        return None
    slots = np.concatenate([factor.slots for factor in joint.factors])
    omitted = (np.isin(slots, observations) & (terms.node_of >= 0)).nonzero()[0]
    if not len(omitted) or not (found := terms.sums(space, omitted)):
        return None
    plan, logs = Packed(found[0]), space.slots.new(count + len(omitted) + _AT_A_TIME)[:-_AT_A_TIME]
    space.steps.append(RoutineCall(_EACH_SUM, plan.record.slopes[:1], logs[:1], len(logs), len(logs), plan.address))
    sums = load(logs) + found[1]
    ratios = take(sums, terms.node_of[omitted]) - take(sums, np.arange(count, len(logs)))
    parts, rows = _stored(space, terms.rest)
    own = total(map(load, space.sum_by(parts, rows, len(slots))[:, omitted]))
    space.steps.append(result := Definition(space.slots.new(len(omitted)), ratios + own))
    return LeftOut(slots[omitted], result.slots, space.steps, plan)


@native
def _log_ratio(plan: _Plan, node: int, value: float) -> float:
    """Of the term after ``value`` to the term at it, without a. With many surveys, either part alone overflows."""
    step = value - plan.lowest[node]
    if step < _TABULATED:
        return plan.log_ratios[node * _TABULATED + int(step)]
    log_ratio = 0.0
    for m in range(node * plan.width, (node + 1) * plan.width):
        log_ratio += plan.weights[m] * math.log(value + plan.shifts[m])
    return log_ratio


@native_inline
def _log(x: float) -> float:
    """Of a positive, finite number. Unlike a call of ``math.log``, it lets a loop run on SIMD lanes."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s, series = (mantissa - 1) / (mantissa + 1), 0.0
    for k in range(10, -1, -1):
        series = series * (s * s) + 2 / (2 * k + 1)
    return np.int32(exponent) * math.log(2) + s * series


@native_inline
def _stirling(x: float) -> float:
    r = 1 / x
    rest = r * (1 / 12 - r * r * (1 / 360 - r * r * (1 / 1260 - r * r * (1 / 1680 - r * r * (1 / 1188)))))
    return (x - 0.5) * _log(x) - x + HALF_LOG_TWO_PI + rest


@native
def _log_term(plan: _Plan, node: int, slope: float, value: float) -> float:
    log_term = slope * (value - plan.lowest[node])
    for m in range(node * plan.width, (node + 1) * plan.width):
        x = value + plan.shifts[m]
        log_term += plan.weights[m] * (math.lgamma(x) if x < _LEAST_STIRLING else _stirling(x))
    return log_term


@native_sums
def _log_terms(plan: _Plan, node: int, slope: float, first: float, stride: float, count: int, logs: Pointer) -> None:
    """``_log_term`` at evenly spaced values."""
    for j in range(count):
        logs[j] = slope * (first - plan.lowest[node] + np.int32(j) * stride)
    for m in range(node * plan.width, (node + 1) * plan.width):
        start, weight = first + plan.shifts[m], plan.weights[m]
        if min(start, start + (count - 1) * stride) >= _LEAST_STIRLING:
            for j in range(count):
                logs[j] += weight * _stirling(start + np.int32(j) * stride)
        else:
            for j in range(count):
                logs[j] += weight * math.lgamma(start + j * stride)


@native
def _curvature(plan: _Plan, node: int, value: float) -> float:
    """How fast the log of the ratio falls."""
    curvature = 0.0
    for m in range(node * plan.width, (node + 1) * plan.width):
        curvature -= plan.weights[m] / (value + plan.shifts[m])
    return curvature


@native
def _mode(plan: _Plan, node: int, slope: float) -> float:
    """The first value whose term is not below the next, by Newton's method within a bracket; NaN if there is none."""
    lowest = plan.lowest[node]
    below, above, value, tries = lowest - 1, _LARGEST_WHOLE, lowest + _TABULATED // 3, 0
    while above - below > 1:
        rise, tries = slope + _log_ratio(plan, node, value), tries + 1
        below, above = (value, above) if rise > 0 else (below, value)
        distance = value - lowest + 1  # in whose log the log of the ratio is nearly linear
        guess = np.ceil(lowest - 1 + distance * math.exp(rise / (distance * _curvature(plan, node, value))))
        trusted = below <= guess <= above and tries < _NEWTON_STEPS
        middle = np.floor(min((below + above) / 2, 4 * below - 3 * lowest + _TABULATED))
        value = min(max(guess, below + 1), above - 1) if trusted else middle
    return above if above < _LARGEST_WHOLE and not math.isnan(slope) else math.nan


@native
def _sum_near(plan: _Plan, node: int, slope: float, stop: float) -> tuple[float, float]:
    """Add terms from the lowest value's, as multiples of it, until their sum passes ``stop`` or the rest is negligible.

    Returns their sum, or 0 if the table of ratios is too short; and the value that it stopped at, or else the mean.
    """
    rate, lowest, ratios = math.exp(slope), plan.lowest[node], at(plan.ratios, node * _TABULATED)
    if rate * ratios[_TABULATED // 3] < 1 and rate * ratios[0] < 1e6:
        term, summed, moment = 1.0, 0.0, 0.0
        for step in range(_TABULATED):
            summed, moment, ratio = summed + term, moment + step * term, rate * ratios[step]
            term *= ratio
            if summed > stop:
                return summed, lowest + step
            if term < _NEGLIGIBLE * (1 - ratio) * summed:
                return summed, lowest + moment / summed
    return 0.0, math.nan


@native
def _sum_far(plan: _Plan, node: int, slope: float, logs: Pointer) -> tuple[float, float, float]:
    """Work outwards from the mode."""
    lowest, mode = plan.lowest[node], _mode(plan, node, slope)
    if math.isnan(mode):
        return math.nan, math.nan, math.nan
    # Over a smooth bell, every stride-th term gives the sum to within exp(-2 pi^2 (sd / stride)^2) of it.
    spread, peak = 1 / math.sqrt(_curvature(plan, node, mode)), _log_term(plan, node, slope, mode)
    stride = max(1.0, np.floor(spread / 1.5)) if mode - lowest > 10 * spread else 1.0
    summed, moment = 1.0, mode
    for direction in (stride, -stride):
        value, term = mode + direction, 1.0
        while value >= lowest and term * stride > _NEGLIGIBLE / (1 + spread):
            count = _AT_A_TIME if direction > 0 else int(min(_AT_A_TIME, 1 + (value - lowest) // stride))
            _log_terms(plan, node, slope, value, direction, count, logs)
            for j in range(count):
                term = math.exp(logs[j] - peak)
                summed, moment, value = summed + term, moment + term * value, value + direction
    return peak - _log_term(plan, node, slope, lowest), stride * summed, moment / summed


@native_inline
def _sum_one(plan: _Plan, node: int, slope: float, scratch: Pointer) -> tuple[float, float, float]:
    """The log of the term that the others are measured against, over the lowest value's; their sum; and the mean."""
    summed, mean = _sum_near(plan, node, slope, math.inf)
    return (0.0, summed, mean) if summed else _sum_far(plan, node, slope, scratch)


@native
def _draw_far(state: Pointer, plan: _Plan, node: int, slope: float) -> float:
    """Rejection from a flat top with geometric tails, which lie above the terms because their ratio falls."""
    lowest, mode = plan.lowest[node], _mode(plan, node, slope)
    if math.isnan(mode):
        return mode
    reach, peak = 1 + np.floor(1 / math.sqrt(_curvature(plan, node, mode))), _log_term(plan, node, slope, mode)
    left, right = mode - reach - 1, mode + reach  # where the tails begin
    right_top, right_decay = _log_term(plan, node, slope, right) - peak, -slope - _log_ratio(plan, node, right)
    left_top, left_decay = -math.inf, 1.0
    if left >= lowest:
        left_top, left_decay = _log_term(plan, node, slope, left) - peak, slope + _log_ratio(plan, node, left)
    left = max(left, lowest - 1)
    flat, right_mass = right - left - 1, math.exp(right_top) / -math.expm1(-right_decay)
    mass = flat + right_mass + math.exp(left_top) / -math.expm1(-left_decay)
    while right_decay > 0 and left_decay > 0 and mass < math.inf:
        share = uniform(state) * mass
        if share < flat:
            value, envelope = left + 1 + np.floor(share), 0.0
        elif share < flat + right_mass:
            steps = np.floor(exponential(state) / right_decay)
            value, envelope = right + steps, right_top - steps * right_decay
        else:
            steps = np.floor(exponential(state) / left_decay)
            value, envelope = left - steps, left_top - steps * left_decay
        if value >= lowest and envelope - (_log_term(plan, node, slope, value) - peak) < exponential(state):
            return value
    return math.nan


@native
def _sum(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, address: int) -> None:
    """y is the log of the product of the sums, but for a constant, and then each count's mean."""
    plan, log_sum, product = unpack(address, _Plan), 0.0, 1.0
    for node in range(plan.sums):
        scale, summed, y[1 + node] = _sum_one(plan, node, x[node], at(y, 1 + plan.sums))
        log_sum, product = log_sum + scale + x[node] * plan.lowest[node], product * summed
        if product > 1e100:
            log_sum, product = log_sum + math.log(product), 1.0
    y[0] = log_sum + math.log(product)


@native
def _each_sum(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, address: int) -> None:
    plan = unpack(address, _Plan)
    for node in range(plan.sums):
        scale, summed, _ = _sum_one(plan, node, x[node], at(y, plan.sums))
        y[node] = scale + x[node] * plan.lowest[node] + math.log(summed)


@native
def _sum_back(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, address: int) -> None:
    for node in range(unpack(address, _Plan).sums):
        dx[node] += dy[0] * y[1 + node]
    dy[0] = 0


@native
def _redraw(state: Pointer, address: int) -> None:
    plan = unpack(address, _Plan)
    for node in range(plan.sums):
        slope = state[plan.slopes[node]]
        summed, _ = _sum_near(plan, node, slope, math.inf)
        if summed:
            value = _sum_near(plan, node, slope, uniform(state) * summed)[1]
        else:
            value = _draw_far(state, plan, node, slope)
        if value == np.floor(value):
            state[plan.nodes[node]] = value


_SUMS = Routine("sum over counts", _sum, _sum_back)
_EACH_SUM = Routine("sum over each count", _each_sum)
