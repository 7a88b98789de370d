"""Sums discrete nodes out of the density, where each meets at most its two neighbours in a chain, and redraws them.

That covers mixtures, occupancy, zero inflation and data augmentation, whose chains are one node long, and
capture-recapture and hidden Markov models.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyjags_lite.graph.density.densities import Factor, ParameterBlock
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.library.workspace import Workspace, combine
from pyjags_lite.native.definitions import RoutineCall
from pyjags_lite.native.memory import CONSTANT_SLOTS
from pyjags_lite.native.records import Packed, Table
from pyjags_lite.samplers.marginal import filtering, guarded_filtering
from pyjags_lite.samplers.marginal.spare_steps import Originals
from pyjags_lite.samplers.summed import Summed, unreachable
from pyjags_lite.samplers.update import Update
from pyjags_lite.symbolic import INF, Expr, Facts, data, load, ops, substitute, take, take_all, total
from pyjags_lite.symbolic.batches import label_leaves, label_rows, representatives, split_rows
from pyjags_lite.symbolic.expr import LOAD
from pyjags_lite.symbolic.terms import split_terms, unknown_nodes

_MOST_VALUES, _MOST_CELLS = 16, 64  # of a node and of two neighbours: each cell is a copy of the factors' code
_MOST_INLINED_ROWS = 4  # of a term for each node; more are stored and added up, to keep the kernel short
_MOST_PLAIN_FACTORS = 80  # in a chain; with more, its likelihood would too often be summed again in logs
_WEIGHT = Facts(0, INF, True, True)


class _Touch(NamedTuple):
    """For each row of a factor, the numbers of the summed nodes in it: -1 for none, and the same twice for one."""

    factor: Factor
    reads: list[Expr]
    nodes: np.ndarray  # (read, row)
    first: np.ndarray
    last: np.ndarray


class _Nodes:
    """The nodes to be summed out, numbered in the order of their slots."""

    def __init__(self, joint: Joint, groups: list[ParameterBlock]) -> None:
        self.groups = groups
        slots = np.concatenate([free.slots for free in groups])
        order = np.argsort(slots)
        self.slots = slots[order]
        self.limits = np.hstack([free.limits for free in groups if free.limits is not None])[:, order]
        self.group = np.repeat(np.arange(len(groups)), [len(free.slots) for free in groups])[order]
        self.values = [_values(free) for free in groups]
        self.number = np.full(joint.graph.space.slots.size, -1)
        self.number[self.slots] = np.arange(len(slots))
        self.following = np.full(len(slots), -1)
        self.touches = [self._touch(factor) for factor in joint.factors]

    def _touch(self, factor: Factor) -> _Touch:
        reads = [leaf for leaf in factor.reads() if leaf.op is LOAD and (self.number[leaf.array] >= 0).any()]
        nodes = np.array([self.number[leaf.column(factor.rows)] for leaf in reads], np.intp).reshape(-1, factor.rows)
        last = nodes.max(axis=0, initial=-1)
        return _Touch(
            factor,
            reads,
            nodes,
            np.minimum(np.where(nodes < 0, last, nodes).min(axis=0, initial=len(self.slots)), last),
            last,
        )

    def tangled(self) -> np.ndarray:
        """Link the nodes into chains, or return some that do not form them."""
        pairs = [np.zeros((2, 0), np.intp)]
        for _, _, nodes, first, last in self.touches:
            if (crowded := ((nodes > first) & (nodes < last)).any(axis=0)).any():
                return nodes[:, crowded][nodes[:, crowded] >= 0]
            pairs.append(np.array([first, last])[:, first < last])
        first, last = np.hstack(pairs)
        preceding, sizes = self.following.copy(), np.array(self.values)[self.group]
        self.following[first], preceding[last] = last, first
        forked = (
            (self.following[first] != last) | (preceding[last] != first) | (sizes[first] * sizes[last] > _MOST_CELLS)
        )
        return np.concatenate([first[forked], last[forked]])

    def longest_chain(self) -> tuple[int, int]:
        """The most nodes, and the most factors, that any chain has."""
        end = np.where(self.following < 0, np.arange(len(self.slots)), self.following)
        while (end[end] != end).any():
            end = end[end]
        touched = np.concatenate([touch.first[touch.first >= 0] for touch in self.touches])
        return int(np.bincount(end).max()), int(np.bincount(end[touched]).max())


class _Tables(NamedTuple):
    """The slots of the likelihoods, or of their logs."""

    own: np.ndarray  # (node, value)
    moves: np.ndarray  # (node, value, next value)


def _values(free: ParameterBlock) -> int:
    return 0 if free.limits is None else int(min((free.limits[1] - free.limits[0]).max() + 1, 1e9))


def has_few_values(free: ParameterBlock) -> bool:
    return _values(free) <= _MOST_VALUES


def propose(joint: Joint, discrete: Sequence[ParameterBlock]) -> Summed:
    """Sum out as many of the groups as can be."""
    factors = [(factor.expr, factor.rows) for factor in joint.factors]
    hidden = unreachable(joint.stored, factors, joint.graph.space.slots.size)
    groups = [free for free in discrete if has_few_values(free) and not hidden[free.slots].any()]
    while groups:
        nodes = _Nodes(joint, groups)
        if not len(tangled := nodes.tangled()):
            return _Summer(joint, nodes).summed
        groups.remove(
            min((groups[number] for number in np.unique(nodes.group[tangled])), key=lambda free: len(free.slots))
        )
    return Summed(factors)


class _Summer:
    def __init__(self, joint: Joint, nodes: _Nodes) -> None:
        self._joint, self._nodes, self._space = joint, nodes, Workspace(joint.graph.space.slots)
        self._width, (self._length, factors) = max(nodes.values), nodes.longest_chain()
        self._originals = Originals(joint)
        self._in_logs = self._length > 1 and factors > _MOST_PLAIN_FACTORS
        self.summed = Summed([], nodes.groups, self._space.steps)
        # What each factor contributes to the table of a group, or of a pair of groups, keyed by the first node.
        parts: dict[tuple[int, ...], list[tuple[_Touch, np.ndarray]]] = {
            (group,): [] for group in range(len(nodes.groups))
        }
        for touch in nodes.touches:
            _, _, read, first, last = touch
            columns = [*np.where(read < 0, 0, 1 + (read != first)), nodes.group[first], nodes.group[last]]
            for rows in split_rows(*label_rows(columns, len(first))):
                if first[rows[0]] < 0:
                    self.summed.factors.append((take(touch.factor.expr, rows), len(rows)))
                else:
                    ends = dict.fromkeys([first[rows[0]], last[rows[0]]])
                    parts.setdefault(tuple(int(nodes.group[end]) for end in ends), []).append((touch, rows))
        tables = {key: self._log_table(key, found) for key, found in parts.items()}
        self._link(*self._stored(tables))

    def _members(self, key: tuple[int, ...]) -> np.ndarray:
        nodes = self._nodes
        paired = (nodes.following >= 0) & (nodes.group[nodes.following] == key[-1])
        return ((nodes.group == key[0]) & (paired | (len(key) == 1))).nonzero()[0]

    def _log_table(self, key: tuple[int, ...], parts: list[tuple[_Touch, np.ndarray]]) -> dict[tuple[int, ...], Expr]:
        """For each value, or pair of values, the sum of the factors of each member."""
        nodes, members, table = self._nodes, self._members(key), {}
        taken = [take_all([touch.factor.expr, *touch.reads], rows) for touch, rows in parts]
        for cell in itertools.product(*[range(nodes.values[group]) for group in key]):
            lower, upper = nodes.limits[:, members]
            terms = [ops.wall(data(lower + cell[0] <= upper))]
            for (touch, rows), (expr, *reads) in zip(parts, taken, strict=True):
                values = {}
                for read, which in zip(reads, touch.nodes[:, rows], strict=True):
                    if which[0] >= 0:
                        value = cell[0] if which[0] == touch.first[rows[0]] else cell[-1]
                        values[read] = data(np.minimum(nodes.limits[0, which] + value, nodes.limits[1, which]))
                fixed = self._originals.read_by(self._joint.inliner.expression(substitute([expr], values)[0]))
                terms.append(self._by_member(fixed, np.searchsorted(members, touch.first[rows]), len(members)))
            whole = total(terms)
            table[cell] = whole if whole.facts.finite else ops.where(whole > -INF, whole, -INF)  # NaN is impossible too
        return table

    def _by_member(self, expr: Expr, members: np.ndarray, count: int) -> Expr:
        if len(members) == count and (members == np.arange(count)).all():
            return expr
        sums, long = [], []
        for atom, coefficient in split_terms(expr, unknown_nodes(expr)).items():
            labels, distinct = label_rows([members, label_leaves([atom], len(members))[0]], len(members))
            chosen, weights = representatives(labels, distinct), np.bincount(labels, coefficient.column(len(members)))
            sizes = np.bincount(members[chosen], minlength=count)
            if sizes.max() > _MOST_INLINED_ROWS:
                long.append(coefficient * atom)
                continue
            order = np.argsort(members[chosen], kind="stable")
            for rank in range(sizes.max()):
                rows = order[np.where(rank < sizes, sizes.cumsum() - sizes + rank, 0)]
                sums.append(data(np.where(rank < sizes, weights[rows], 0)) * take(atom, chosen[rows]))
        if long:
            sums += map(load, self._space.sum_by(self._space.store(total(long), len(members)), members, count))
        return total(sums)

    def _stored(self, tables: dict[tuple[int, ...], dict[tuple[int, ...], Expr]]) -> tuple[list[_Tables], range]:
        """The tables to sum, then any of logs to fall back on; and the range that their slots lie in."""
        space, shape = self._space, (len(self._nodes.slots), self._width, self._width)
        zeros = [-INF] if self._in_logs else [0.0, -INF] if self._length > 1 else [0.0]
        stored = [_Tables(np.full(shape[:2], CONSTANT_SLOTS[z]), np.full(shape, CONSTANT_SLOTS[z])) for z in zeros]
        begin = space.slots.size
        for key, table in tables.items():
            members = self._members(key)
            labels, distinct = label_leaves(table.values(), len(members), 0.7 * len(members))
            cells = take_all(list(table.values()), representatives(labels, distinct))
            if not self._in_logs:
                top = ops.steady(combine(ops.maximum, cells))
                self.summed.factors.append((data(np.bincount(labels)) * load(space.store(top, distinct)), distinct))
                cells = [expr if expr.value == -INF else expr - top for expr in cells]
            for cell, log in zip(table, cells, strict=True):
                for (own, moves), zero in zip(stored, zeros, strict=True):
                    space.define(slots := space.slots.new(distinct), log if zero else ops.exp(log))
                    np.moveaxis(own if len(key) == 1 else moves, 0, -1)[cell][members] = slots[labels]
        return stored, range(begin, space.slots.size)

    def _number_links(self, kind: np.ndarray, preceding: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """Each node's link and chain, and a node for each link, by its distance from the end.

        Nodes share a link if they are of one kind, and so are all that follow them.
        """
        following, count = self._nodes.following, 0
        link_of, chain_of = np.zeros(len(kind), np.intp), np.arange(len(kind))
        examples: list[np.ndarray] = []
        layer = (following < 0).nonzero()[0]
        while len(layer):
            if examples:
                chain_of[layer] = chain_of[following[layer]]
            labels, distinct = label_rows([kind[layer], link_of[following[layer]]], len(layer))
            link_of[layer], count = count + labels, count + distinct
            examples.append(layer[representatives(labels, distinct)])
            layer = preceding[layer][preceding[layer] >= 0]
        return link_of, chain_of, examples

    def _link(self, stored: list[_Tables], inputs: range) -> None:
        nodes, space, k = self._nodes, self._space, self._width
        following, count = nodes.following, len(nodes.slots)
        preceding = np.full(count, -1)
        preceding[following[following >= 0]] = (following >= 0).nonzero()[0]
        kinds = label_rows([stored[0].own[:, 0], stored[0].moves[:, 0, 0]], count)[0]
        link_of, chain_of, examples = self._number_links(kinds, preceding)
        example, ends, total_links = np.concatenate(examples), len(examples[0]), sum(map(len, examples))
        outputs = space.slots.new(1 + (total_links - ends) * k, None if total_links > ends else 0)
        order = np.argsort(chain_of, kind="stable")

        def draws(tables: _Tables, beliefs: np.ndarray) -> filtering.Draws:
            links = filtering.Links(
                values=k,
                first=ends,
                end=total_links,
                own=tables.own[example],
                moves=tables.moves[example],
                belief=np.vstack([tables.own[example[:ends]], beliefs.reshape(-1, k)]),
                following=link_of[following[example]],
                work=Table.new(space.slots, k),
            )
            slots, lowest = nodes.slots[order], nodes.limits[0, order]
            return filtering.Draws(links=links, node_count=count, nodes=slots, link_of=link_of[order], lowest=lowest)

        first = draws(stored[0], outputs[1:])
        heads, weights = np.unique(link_of[preceding < 0], return_counts=True)
        self.summed.factors += [
            (data(weights) * self._log_sum(first.links.belief[heads].T), len(heads)),
            (space.read(outputs[:1]), 1),
        ]
        if total_links == ends:
            method, reason = "summed out, then redrawn", "each has few values and meets no other such node in a factor"
            self.summed.redraws.append(Update(method, reason, nodes.groups, filtering.redraw, Packed(first)))
            return
        guard = guarded_filtering.Guard(
            origin=guarded_filtering.Origin(inputs.start),
            plain=first,
            logs=first if self._in_logs else draws(stored[1], space.slots.new(len(outputs) - 1, 0)),
            only_logs=self._in_logs,
            head_count=int((heads >= ends).sum()),
            heads=heads[heads >= ends],
            weights=weights[heads >= ends],
            floor=0 if self._in_logs else guarded_filtering.FLOOR_FOR_EACH_PATH * float(k) ** self._length,
            in_logs=Table.new(space.slots, 1),
        )
        sizes = (len(inputs), len(outputs), (plan := Packed(guard)).address)
        space.steps.append(RoutineCall(guarded_filtering.ROUTINE, np.array([inputs.start]), outputs[:1], *sizes))
        method = "forward filtering, backward sampling"
        reason = "they form chains, which are summed out and then redrawn whole"
        self.summed.redraws.append(Update(method, reason, nodes.groups, guarded_filtering.redraw, plan))

    def _log_sum(self, beliefs: np.ndarray) -> Expr:
        if not self._in_logs:
            return ops.log(total(load(slots, _WEIGHT) for slots in beliefs))
        top = ops.steady(combine(ops.maximum, list(map(load, beliefs))))
        return top + ops.log(total(ops.exp(load(slots) - top) for slots in beliefs))
