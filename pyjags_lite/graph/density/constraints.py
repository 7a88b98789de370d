"""Observed functions, recast so that samplers can move: intervals become bounds, and sums determine one term."""

from dataclasses import replace

import numpy as np

from pyjags_lite.errors import ModelError
from pyjags_lite.graph.building.unroll import Graph
from pyjags_lite.graph.inline import Inliner
from pyjags_lite.graph.nodes import Constraint, Interval, Nodes
from pyjags_lite.graph.variables import Role
from pyjags_lite.library import algebra
from pyjags_lite.native.definitions import Definition
from pyjags_lite.native.dependencies import Dependencies
from pyjags_lite.native.evaluate import value_of
from pyjags_lite.native.memory import ZERO_SLOT
from pyjags_lite.symbolic import Expr, as_expr, data, load, ops, substitute, take
from pyjags_lite.symbolic.batches import label_rows, split_rows
from pyjags_lite.symbolic.expr import LOAD

_MATCH = 1.5e-8


class Recast:
    """The graph's nodes with their bounds, and what each observed function still has to check."""

    def __init__(self, graph: Graph, dependencies: Dependencies) -> None:
        self._graph, self._space = graph, graph.space
        self.nodes = list(graph.nodes)
        self.conditions: list[tuple[Constraint, Expr]] = []
        self.sums = [n.slots for n in self.nodes if n.distribution.multivariate and n.distribution.discrete]
        self.determined = np.zeros(graph.space.slots.size, bool)
        self._latent = graph.variables.roles() == Role.STOCHASTIC
        self.balancing = np.zeros_like(self.determined)  # the counts that make up their vector's total
        self._is_real = np.zeros_like(self.determined)
        self._spoken_for = np.zeros_like(self.determined)  # nodes that cannot take up the slack of a sum
        for nodes in self.nodes:
            if any(constraint.is_sum for constraint in graph.constraints) and not nodes.distribution.discrete:
                two_valued = not nodes.distribution.multivariate and nodes.law().coin
                (self._spoken_for if two_valued else self._is_real)[nodes.slots] = True
        counts = [nodes for nodes in self.nodes if nodes.distribution.multivariate and nodes.distribution.discrete]
        self._keep_totals([nodes for nodes in counts if self._latent[nodes.slots].any()])
        for constraint in graph.constraints:
            self._space.span = constraint.span
            observed = data(self._space.slots.image[constraint.slots])
            if constraint.is_sum:
                self._determine_terms(constraint, observed, dependencies)
            else:
                self._censor(constraint, observed, dependencies)

    def sums_without(self, drawn: list[Nodes]) -> list[np.ndarray]:
        """A multinomial node that is drawn forward keeps its total by itself."""
        slots = np.concatenate([np.zeros(0, int), *[nodes.slots[0] for nodes in drawn]])
        tables = [table[:, ~np.isin(table[0], slots)] for table in self.sums]
        return [table for table in tables if table.size]

    def _keep_totals(self, groups: list[Nodes]) -> None:
        """One latent count is what the others leave of the total. Every move goes through it, so it needs room."""
        summed = np.zeros_like(self.determined)
        for constraint in self._graph.constraints:
            for slots in Definition(constraint.slots, constraint.result).read() if constraint.is_sum else ():
                summed[slots] = True
        rooms = [self._room(nodes) for nodes in groups]
        for nodes, room in zip(groups, rooms, strict=True):
            if summed[nodes.slots].any():  # vectors that are added up must agree on the element
                room = np.hstack([other for other in rooms if len(other) == len(room)]).min(axis=1, keepdims=True)
                room = np.where(summed[nodes.slots] & ~summed[nodes.slots].all(axis=0), -1, room)
            latent = self._latent[nodes.slots]
            roomiest = len(latent) - 1 - np.where(latent, room, -np.inf)[::-1].argmax(axis=0)
            chosen = nodes.slots[roomiest, np.arange(nodes.count)][latent.any(axis=0)]
            self.determined[chosen] = self.balancing[chosen] = True

    def _room(self, nodes: Nodes) -> np.ndarray:
        """The weight of each count where it is fixed, and infinity where it is not."""
        room, weights = np.full(nodes.slots.shape, np.inf), nodes.law().weights
        if weights is not None:
            for part in Inliner(self._space).inline([Definition(np.arange(room.size), weights.expr)]):
                room.flat[part.slots] = np.nan_to_num(value_of(part.expr, self._space.slots.image), nan=np.inf)
        return room

    def _censor(self, constraint: Constraint, observed: Expr, dependencies: Dependencies) -> None:
        subject, detail = constraint.arguments
        count, holds = len(constraint.slots), ops.equal(constraint.result, observed)
        valid = as_expr(algebra.rises(detail) if constraint.function == "dinterval" else 1)
        if constraint.function == "dround":
            holds = abs(constraint.result - observed) <= 1e-14 * (1 + abs(observed))
        slots = subject.expr.column(count) if subject.expr.op is LOAD else np.zeros(count, int)
        direct = np.zeros(len(self._latent), bool)
        for nodes in self.nodes:
            direct[nodes.slots] = not nodes.distribution.multivariate and not nodes.censoring.ends
        usable = (direct & self._latent & ~self.determined)[slots] & (np.bincount(slots)[slots] == 1)
        if constraint.function == "dinterval":
            classes = observed.column(count)
            usable &= (classes >= 0) & (classes <= detail.size) & (classes == np.floor(classes))
        if usable.any() and not detail.known:  # bounds that depend on their own subject would make a cycle
            below = dependencies.descendants(slots[usable])
            usable &= not any(below[read].any() for read in Definition(slots, detail.expr).read())
        if usable.any():  # a node that its interval bounds has no other child here, and so can be integrated out
            holds = substitute([holds], {subject.expr: load(np.where(usable, ZERO_SLOT, slots))})[0]
        self.conditions.append((constraint, valid & (data(usable) | holds)))
        row_of = np.full(len(self._latent), -1)
        row_of[slots[usable]] = usable.nonzero()[0]
        self.nodes = [
            part for nodes in self.nodes for part in _censored(nodes, row_of[nodes.slots[0]], constraint, observed)
        ]

    def _determine_terms(self, constraint: Constraint, observed: Expr, dependencies: Dependencies) -> None:
        count = len(constraint.slots)
        terms = np.concatenate(
            [self._space.store(a.expr, a.size * count).reshape(a.size, count) for a in constraint.arguments]
        )
        size = self._space.slots.size
        masks = (self._latent, self.determined, self._spoken_for, self._is_real)
        latent, determined, used, real = (np.pad(mask, (0, size - len(mask))) for mask in masks)
        once = np.bincount(terms.ravel(), minlength=size) == 1
        eligible = (latent & ~determined & ~used & once)[terms]
        eligible &= real[terms] | ~real[terms].any(axis=0)  # a count cannot make up for a continuous term's move
        random = np.isnan(self._space.slots.image[terms]) & ~determined[terms]
        # A sum of counts that determines none of them stays a condition, which tied moves keep.
        if (stuck := (random & real[terms]).any(axis=0) & ~eligible.any(axis=0)).any():
            name = self._graph.variables.name_of(slot := int(constraint.slots[stuck.argmax()]))
            cure = "One of its continuous terms must be an unobserved stochastic node that is in no other observed sum."
            raise ModelError(
                f"no sampler can keep the observed sum {name} while moving its terms", self._graph.span_of(slot), cure
            )
        rows = eligible.any(axis=0).nonzero()[0]
        holds = abs(constraint.result - observed) <= ops.minimum(_MATCH * (1 + abs(observed)), 0.5)
        self.conditions.append((constraint, data(eligible.any(axis=0)) | holds))
        self.sums.append(terms)
        self._spoken_for[terms[terms < len(self._spoken_for)]] = True
        if len(rows):
            depths = np.full(terms.shape, -1)  # the deepest term is no other's ancestor, so it makes no cycle
            depths[eligible] = dependencies.depths()[terms[eligible]]
            last = len(terms) - 1 - depths[::-1, rows].argmax(axis=0)
            chosen = terms[last, rows]
            others = terms[:, rows].T[np.arange(len(terms)) != last[:, None]].reshape(len(rows), -1).T
            rest = self._space.reduce(ops.add, load(others.ravel()), len(others), len(rows)) if others.size else 0
            self._space.steps.append(Definition(chosen, take(observed, rows) - rest, constraint.span))
            self.determined[chosen] = True


def _censored(nodes: Nodes, rows: np.ndarray, constraint: Constraint, observed: Expr) -> list[Nodes]:
    """Split the nodes by the kind of interval that the constraint's ``rows`` put them in; -1 is none."""
    if (rows < 0).all():
        return [nodes]
    detail, values = constraint.arguments[1], observed.column(len(constraint.slots))[rows]
    rounded = constraint.function == "dround"
    has_lower, has_upper = (rows >= 0) & ((values > 0) | rounded), (rows >= 0) & ((values < detail.size) | rounded)
    parts = []
    for chosen in split_rows(*label_rows([has_lower, has_upper], len(rows))):
        part = nodes.take(chosen)
        if rows[chosen[0]] >= 0:
            own, value = detail.instances(rows[chosen]), data(values[chosen])
            if rounded:
                lower, upper = (value + side * 10**-own.expr for side in (-0.5, 0.5))
                if nodes.distribution.discrete:  # a tie goes to the even neighbour
                    odd = abs(value * 10**own.expr / 2 - ops.rint(value * 10**own.expr / 2)) > 0.25
                    lower, upper = lower + 0.25 * odd * (own.expr < 0), upper - 0.25 * odd * (own.expr < 0)
            else:
                lower, upper = own.at(value - 1), own.at(value)
                lower = ops.floor(lower) + 1 if nodes.distribution.discrete else lower
            bounds = Interval(lower if has_lower[chosen[0]] else None, upper if has_upper[chosen[0]] else None)
            part = replace(part, censoring=bounds, censored_by=constraint.slots[rows[chosen]])
        parts.append(part)
    return parts
