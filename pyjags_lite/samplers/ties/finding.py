"""Finds the sets of discrete nodes that updates of one node at a time could fail to move."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.sparse import coo_array, csgraph

from pyjags_lite.graph.density.densities import Factor, ParameterBlock
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.native.definitions import Definition, slots_read
from pyjags_lite.samplers.ties.demands import Certain, Demand, Kind, compared_in, demands, tests_an_equality
from pyjags_lite.samplers.ties.forms import Sparse, linear_forms, row_numbers, rows_with
from pyjags_lite.symbolic import INF, Expr, load, ops, take, walk
from pyjags_lite.symbolic.derivative import reads_state
from pyjags_lite.symbolic.expr import LOAD

_MOST_CELLS = 64  # pairs of values that are listed for two nodes
_ROWS_AT_A_TIME = 4096  # which bounds the memory of that list
LEFT_OVER = -1  # the kind of a term of an observed total that is computed from the free nodes


@dataclass
class Ties:
    """``forms`` has a row for each demand, then for each term that is left over, and a column for each slot."""

    exprs: list[tuple[Expr, int]]
    forms: Sparse  # in the discrete nodes
    kinds: np.ndarray
    linear: np.ndarray
    left_over: np.ndarray  # the slots of those terms
    limits: np.ndarray  # (2, slot), NaN but for the discrete nodes

    @property
    def equations(self) -> np.ndarray:
        return self.linear & (self.kinds == Kind.EXACT)

    def sets(self, untied: bool = False) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The rows and the slots of each connected set that has a demand on two nodes, or a node in two totals.

        With ``untied``, the other sets too.
        """

        forms, rows = self.forms, row_numbers(self.forms)
        count, size = forms.shape
        edges = coo_array((np.ones(len(rows)), (rows, count + forms.indices)), shape=(count + size,) * 2)
        labels = csgraph.connected_components(edges, directed=False)[1]
        shared = ((np.diff(forms.indptr) > 1) & (self.kinds > Kind.SUPPORT)) | (untied & (np.diff(forms.indptr) > 0))
        totals = np.bincount(forms.indices[self.kinds[rows] == LEFT_OVER], minlength=size)
        vertices = np.isin(labels, labels[np.append(shared, totals > 1)]).nonzero()[0]
        vertices = vertices[np.argsort(labels[vertices], kind="stable")]
        for part in np.split(vertices, np.diff(labels[vertices]).nonzero()[0] + 1) if len(vertices) else ():
            yield part[part < count], part[part >= count] - count


def find_ties(joint: Joint, groups: Sequence[ParameterBlock]) -> Ties | None:
    """The ties that involve any of these discrete nodes."""
    if not groups:
        return None
    image, below = joint.graph.space.slots.image, joint.dependencies.descendants(*[free.slots for free in groups])

    def matters(form: Expr) -> bool:
        reads = [node for node in walk([form]) if reads_state(node)]
        return not form.facts.continuous and any(below[slots_read(node)].any() for node in reads)

    limits = np.full((2, len(image)), np.nan)
    for free in joint.free:
        limits[:, free.slots] = np.nan if free.limits is None else free.limits
    tests = [s.slots for s in joint.stored if isinstance(s, Definition) and tests_an_equality(s.expr)]
    tested = joint.dependencies.descendants(*tests)
    found: list[Demand] = []
    for factor in joint.factors:
        if below[factor.slots].any():
            found += [*demands(factor, image, matters, tested), *_knots(factor, image, limits, below)]
    terms = np.unique(np.concatenate([np.zeros(0, int), *[table.ravel() for table in joint.sums]]))
    terms = terms[np.isnan(image[terms]) & ~np.isin(terms, joint.coordinates)]
    if not len(terms) and not any(_has_several_nodes(demand.form, limits) for demand in found):
        return None
    listed = [(demand.form, len(demand.rows), int(demand.kind)) for demand in found]
    listed += [(form, rows, Kind.BAND) for form, rows in _within(joint, found) if matters(form)]
    listed += [(load(terms), len(terms), LEFT_OVER)] if len(terms) else []
    exprs, kinds = [row[:2] for row in listed], np.repeat([row[2] for row in listed], [row[1] for row in listed])
    forms = linear_forms(joint, exprs)
    continuous = np.isnan(limits[0, forms.indices])
    linear = rows_with(forms, continuous | np.isnan(forms.data)) == 0
    forms.data[continuous | ((kinds == LEFT_OVER) & ~linear)[row_numbers(forms)]] = 0
    kinds[linear & (kinds > LEFT_OVER) & (kinds < Kind.BAND) & _are_opposed(forms, linear & (kinds > LEFT_OVER))] = (
        Kind.BAND
    )
    forms.data[(kinds == Kind.SUPPORT)[row_numbers(forms)]] = 0  # most counts have such a bound, and it leaves room
    forms.eliminate_zeros()
    return Ties(exprs, forms, kinds, linear, terms, limits)


def _within(joint: Joint, found: list[Demand]) -> list[tuple[Expr, int]]:
    """What the demands compare on the way. If all of several tests must pass, moves should keep each difference."""
    roots = [Definition(demand.rows, demand.form) for demand in found if demand.kind >= Kind.BOUND]
    steps = joint.inliner.steps_for([slots for root in roots for slots in root.read()]) if roots else []
    definitions = [step for step in [*roots, *steps] if isinstance(step, Definition)]
    return [(form, form.rows) for step in definitions for form in compared_in(step.expr)]


def _has_several_nodes(form: Expr, limits: np.ndarray) -> bool:
    first, *others = [node for node in walk([form]) if reads_state(node)] or [form]
    return bool(others) or first.op is ops.pick or (first.op is LOAD and bool(np.isnan(limits[0, first.array]).any()))


def _are_opposed(forms: Sparse, among: np.ndarray) -> np.ndarray:
    """Marks the rows that are a negative multiple of another, by their values at one arbitrary point."""
    with np.errstate(invalid="ignore"):
        keys = (forms @ np.random.default_rng(0).uniform(1, 2, forms.shape[1]) / abs(forms).sum(axis=1)).round(12)
    return np.isin(-keys, keys[among])


def _knots(factor: Factor, image: np.ndarray, limits: np.ndarray, below: np.ndarray) -> Iterator[Demand]:
    """Rows on two nodes of few values, whose possible pairs fall into sets that no change of one node joins."""
    pair = [leaf for leaf in factor.reads() if leaf.op is LOAD and not np.isnan(limits[0, leaf.array]).any()]
    if len(pair) != 2 or not any(below[leaf.array].any() for leaf in pair):
        return
    ranges = [(limits[0, leaf.array].min(), limits[1, leaf.array].max() + 1) for leaf in pair]
    if np.diff(ranges).prod() > _MOST_CELLS:
        return
    first, second = (np.arange(*ends) for ends in ranges)
    knotted = np.zeros(factor.rows, bool)
    for begin in range(0, factor.rows, _ROWS_AT_A_TIME):
        rows = np.arange(begin, min(begin + _ROWS_AT_A_TIME, factor.rows))
        values = {take(pair[0], rows): first[:, None, None], take(pair[1], rows): second[:, None]}
        log_density = Certain(take(factor.expr, rows), image).given(values)
        possible = np.broadcast_to(log_density != -INF, (len(first), len(second), len(rows))).transpose(2, 0, 1)
        joined = possible @ possible.mT
        for _ in range(len(first).bit_length()):
            joined = joined @ joined
        knotted[rows] = joined.sum(axis=(1, 2)) < possible.any(axis=2).sum(axis=1) ** 2
    if len(rows := knotted.nonzero()[0]):
        yield Demand(
            take(ops.maximum(*map(ops.opaque, pair)), rows), Kind.BAND, factor, rows
        )  # any curved form of both
