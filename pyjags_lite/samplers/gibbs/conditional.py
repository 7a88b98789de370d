"""The log full conditional of each node of a neighbourhood, as terms and as programs."""

import copy
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pyjags_lite.native.definitions import slots_read
from pyjags_lite.native.emit import Write
from pyjags_lite.native.memory import Slots
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.program import Instruction, Program, Statement
from pyjags_lite.native.records import Doubles, Integers, SlotList, Table
from pyjags_lite.native.runtime import Pointer, run
from pyjags_lite.samplers.gibbs.linear import Slopes, find_slopes
from pyjags_lite.samplers.gibbs.neighbourhood import Affected, Neighbourhood
from pyjags_lite.symbolic import Expr, data, literal, load, loads, ops, substitute, take, take_all, walk
from pyjags_lite.symbolic.batches import label_leaves, label_rows, representatives
from pyjags_lite.symbolic.derivative import dependents, reads_state
from pyjags_lite.symbolic.expr import LOAD
from pyjags_lite.symbolic.terms import ONE, Terms, add_terms, join_terms, rebalanced, scale_terms, split_terms

_FEWEST_ROWS_SAVED = 24
_PROBED_ROWS = 4096  # if none of so many repeats, sorting all the rows would hardly pay


class Share:
    """Rows of a factor in which the node enters in the same way, split into terms.

    A term is pure if its atom is a function of the node alone, so that its coefficients can be summed beforehand.
    """

    def __init__(self, around: Neighbourhood, expr: Expr, nodes: np.ndarray, slopes: Slopes | None) -> None:
        self._around, self.nodes, self.reads_stored = around, nodes, slopes is None
        self.owners = nodes[:1] if (nodes == nodes[0]).all() else nodes  # spares long tables of one node
        expr = slopes.written_in(expr, nodes) if slopes else expr
        free = around.free
        self.own = load(free.slots[self.owners], free.facts)
        same = [
            leaf for leaf in loads([expr]) if leaf.rows == self.own.rows and np.array_equal(leaf.array, self.own.array)
        ]
        self._sources = {self.own} | {node for node in walk([expr]) if reads_state(node) and self._is_affected(node)}
        self.terms = self._chosen_terms(substitute([expr], dict.fromkeys(same, self.own))[0])

    def _is_affected(self, node: Expr) -> bool:
        read = slots_read(node)
        return bool(
            self._around.reaches[read].any() or (node.op is ops.pick and np.isin(read, self._around.free.slots).any())
        )

    def is_source(self, node: Expr) -> bool:
        """Whether it reads the node, or something stored that the node affects."""
        return node in self._sources or (node.op is ops.pick and self._is_affected(node))

    def moving(self, *roots: Expr) -> set[Expr]:
        return dependents(roots, self.is_source)

    def merged(self, terms: Terms) -> tuple[Share, Terms]:
        """One row for each set that differs at most in known coefficients, if that leaves far fewer."""
        rows, parts = len(self.nodes), [self.own, *terms, *[value for value in terms.values() if not value.known]]
        if not terms or rows < 2 * _FEWEST_ROWS_SAVED:
            return self, terms
        if rows > 4 * _PROBED_ROWS:
            probed = np.random.default_rng(0).choice(rows, _PROBED_ROWS, replace=False)
            if label_leaves(take_all(parts, probed), _PROBED_ROWS)[1] == _PROBED_ROWS:
                return self, terms
        labels, count = label_leaves(parts, rows, rows / 2)
        if count == rows:
            return self, terms
        kept = np.sort(representatives(labels, count))

        def summed(value: Expr) -> Expr:
            if value.known:
                return data(np.bincount(labels, value.column(rows))[labels[kept]])
            return data(np.bincount(labels)[labels[kept]]) * take(value, kept)

        share = copy.copy(self)
        share.nodes, share.own = self.nodes[kept], take(self.own, kept)
        share.owners = self.owners if len(self.owners) == 1 else share.nodes
        share._sources = set(take_all(list(self._sources), kept))
        share.terms = {}
        for atom, value in terms.items():
            share.terms = add_terms(share.terms, {take(atom, kept): summed(value)})
        return share, share.terms

    def _split(self, expr: Expr, multiply_out: bool = False) -> Terms:
        moving = self.moving(expr)
        whole = set()
        if self._around.free.limits is not None:  # (1 - z) * -Inf must not become -Inf + z * Inf
            whole = {
                node
                for node in moving
                if node.op is ops.mul and not all(a in moving or a.facts.finite for a in node.args)
            }
        terms = split_terms(expr, moving, whole, self.own if multiply_out else None)
        terms.pop(ONE, None)
        return terms

    def _chosen_terms(self, expr: Expr) -> Terms:
        """In a mixture, a row counts for a component only while its subscript picks that component."""
        free, joint = self._around.free, self._around.joint
        reads = [node for node in self.moving(expr) if reads_state(node)]
        if len(reads) == 1 and (pick := reads[0]).op is ops.pick and not free.nodes.distribution.multivariate:
            read, elements = slots_read(pick), free.elements[self.nodes]
            value = joint.inliner.expression(load(elements))
            if self.is_pure(value) and np.isin(read[self._around.reaches[read]], free.elements).all():
                picked = ops.equal(pick.args[0] + pick.args[1], data(elements))
                return scale_terms(self._simplest(substitute([expr], {pick: value})[0]), picked)
        return self._simplest(expr)

    def _simplest(self, expr: Expr) -> Terms:
        terms: Terms = {}
        for atom, coefficient in self._split(expr).items():
            terms = add_terms(terms, scale_terms(self._purified(atom) or {atom: ONE}, coefficient))
        return terms

    def _purified(self, atom: Expr) -> Terms | None:
        """Pure terms for an atom such as log(1 - z * p) with z binary, or exp(log rate + offset)."""
        free = self._around.free
        if self.is_pure(atom) or free.limits is not None:
            return None
        if atom.op is ops.exp and free.slots[0] != free.elements[0]:
            power = split_terms(atom.args[0], self.moving(atom))
            if set(power) == {ONE, self.own} and power[self.own] is ONE:
                return {ops.exp(self.own): ops.exp(power[ONE])}
        switches = [leaf for leaf in loads([atom]) if leaf is not self.own]
        if 0 < len(switches) <= 2 and all(map(self._around.joint.is_binary, switches)):
            switch = switches[0]
            on, off = (self._simplest(substitute([atom], {switch: literal(value)})[0]) for value in (1, 0))
            if all(map(self.is_pure, [*on, *off])):
                return add_terms(scale_terms(on, switch), scale_terms(off, 1 - switch))
        return None

    def is_pure(self, atom: Expr) -> bool:
        return all(
            node is self.own or node.value is not None or (node.args and node.op not in (ops.pick, ops.beforehand))
            for node in walk([atom])
        )

    @cached_property
    def multiplied_out(self) -> Terms:
        terms: Terms = {}
        for atom, coefficient in self.terms.items():
            terms = add_terms(terms, scale_terms(self._split(atom, True), coefficient))
        return terms


def shares(around: Neighbourhood) -> Iterator[Share]:
    member = np.zeros(len(around.reaches), bool)
    member[around.free.slots] = True
    slopes = find_slopes(around)
    for factor, rows, nodes in around.factors:
        own = around.free.slots[nodes]
        candidates = [leaf for leaf in factor.reads() if leaf.op is LOAD and member[leaf.array].any()]
        columns = [(leaf.array.take(rows) if leaf.rows > 1 else leaf.array) == own for leaf in candidates]
        for chosen in _rows_alike(columns, len(rows)):
            yield Share(around, _rows_of(Affected(factor, rows[chosen], nodes[chosen])), nodes[chosen], slopes)


def _rows_alike(columns: list[np.ndarray], rows: int) -> Sequence[np.ndarray | slice]:
    """The rows with each pattern of marks. Labelling them would take several times the memory."""

    def run_starts(order: np.ndarray | slice) -> np.ndarray:
        changes = np.zeros(rows - 1, bool)
        for column in columns:
            changes |= np.diff(column[order])
        return np.append(0, changes.nonzero()[0] + 1)

    starts = run_starts(slice(None))
    if label_rows([column[starts] for column in columns], len(starts))[1] == len(starts):
        return [slice(*ends) for ends in pairwise([*starts, rows])]
    order = np.lexsort(columns[::-1])
    return np.split(order, run_starts(order)[1:])


def _rows_of(affected: Affected) -> Expr:
    whole = len(affected.rows) == affected.step.rows and (affected.rows == np.arange(len(affected.rows))).all()
    return affected.step.expr if whole else take(affected.step.expr, affected.rows)


class Conditional(NamedTuple):
    """What native samplers see. Slots and arrays have an entry for each node, in the neighbourhood's order."""

    size: int
    stages: int
    bounds: Integers  # where each stage's nodes begin
    nodes: SlotList
    atoms: int
    constants: Doubles  # (atom, node): the part of each pure coefficient that never changes
    coefficients: Table  # the same, summed in full
    log_density: Table
    prelude: Program
    body: Program
    refresh: Program


@native
def prepare(state: Pointer, conditional: Conditional, stage: int) -> None:
    """Sum the pure coefficients of a stage, and compute whatever else its nodes do not affect."""
    bounds = conditional.bounds
    for atom in range(conditional.atoms):
        for entry in range(atom * conditional.size + bounds[stage], atom * conditional.size + bounds[stage + 1]):
            conditional.coefficients[entry] = conditional.constants[entry]
    run(state, conditional.prelude, stage)


def _regrouped(expr: Expr, share: Share) -> Expr:
    """Gather what does not move in each sum, so that it can be computed once."""
    moving = share.moving(expr)
    inner = {a for node in moving if node.op not in (ops.add, ops.sub, ops.neg) for a in node.args}
    sums = [
        node
        for node in walk([expr])
        if node in inner
        and node in moving
        and node.op in (ops.add, ops.sub)
        and node.facts.finite
        and node.facts.continuous
    ]
    return substitute([expr], {node: join_terms(split_terms(node, moving)) for node in sums})[0]


def _worth_keeping(expr: Expr, moving: set[Expr]) -> list[Expr]:
    """The largest parts that do not move and take some work."""
    nodes = walk([expr])
    parts = dict.fromkeys(a for node in nodes if node in moving for a in node.args if a not in moving and a.args)

    def is_worth_it(part: Expr) -> bool:
        inside = walk([part])
        costly = part.rows > 1 and sum(node.op.cost + reads_state(node) for node in inside) >= 4
        return costly or any(node.op is ops.beforehand for node in inside)

    return list(filter(is_worth_it, parts))


class _Scratch:
    """Slots for what a prelude keeps. Stages run in turn, so they can share them, which spares the cache."""

    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._blocks: list[tuple[np.ndarray, set[int]]] = []  # each with the stages that use it

    def take(self, rows: int, stage: np.ndarray | int) -> np.ndarray:
        stages = set(np.bincount(np.ravel(stage)).nonzero()[0].tolist())
        for block, users in self._blocks:
            if len(block) >= rows and users.isdisjoint(stages):
                users |= stages
                return block[:rows]
        self._blocks.append((self._slots.new(rows), stages))
        return self._blocks[-1][0]


def compile_conditional(
    around: Neighbourhood, parts: list[tuple[Share, Terms]], atoms: list[Expr] | None = None
) -> Conditional:
    """With ``atoms`` given, all terms are pure multiples of those, and only their coefficients are computed."""
    slots, free = around.joint.graph.space.slots, around.free
    count, own = len(free.slots), load(free.slots, free.facts)
    pure = [
        {substitute([atom], {share.own: own})[0]: value for atom, value in terms.items() if share.is_pure(atom)}
        for share, terms in parts
    ]
    basis = atoms or list(dict.fromkeys(atom for terms in pure for atom in terms))
    constants = np.zeros((len(basis), count))
    coefficients, log_density = slots.reserve(constants.size, 0), slots.new(count, 0)
    scratch = _Scratch(slots)
    prelude: list[Instruction] = []
    body: list[Instruction] = []
    for (share, terms), own_terms in zip(parts, pure, strict=True):
        rows, stage, writes = len(share.nodes), around.stage_of(share.owners), []
        for atom, value in own_terms.items():
            if value.known:
                column = value.column(rows)
                sums = column if len(share.owners) == rows else [column.sum()]
                constants[basis.index(atom)] += np.bincount(share.owners, sums, count)
            else:
                writes.append(
                    Write(load(coefficients + basis.index(atom) * count + share.owners), rebalanced(value), adds=True)
                )
        fewer, impure = share.merged({atom: value for atom, value in terms.items() if not share.is_pure(atom)})
        if fewer is not share:
            prelude += [Statement(rows, writes, 0, stage)] if writes else []
            share, rows, stage, writes = fewer, len(fewer.nodes), around.stage_of(fewer.owners), []
        if not (rest := join_terms(impure)).known:
            rest = _regrouped(rest, share)
            worth = _worth_keeping(rest, share.moving(rest))
            kept = {part: load(scratch.take(rows, stage), part.facts) for part in worth}
            writes += [Write(target, rebalanced(part)) for part, target in kept.items()]
            write = Write(load(log_density[share.owners]), substitute([rest], kept)[0], adds=True)
            body.append(Statement(rows, [write], around.top + 1, stage))
        if writes:
            prelude.append(Statement(rows, writes, 0, stage))
    refresh = around.refresh()
    if atoms is None:
        summed = join_terms({atom: load(coefficients + k * count + np.arange(count)) for k, atom in enumerate(basis)})
        body += [
            *(refresh if any(share.reads_stored for share, _ in parts) else ()),
            Statement(count, [Write(load(log_density), summed)], around.top, around.stage_of(np.arange(count))),
        ]
    return Conditional(
        size=count,
        stages=around.stages,
        bounds=around.bounds,
        nodes=free.slots,
        atoms=len(basis),
        constants=constants,
        coefficients=Table(coefficients, constants.size),
        log_density=Table(log_density[0], count),
        prelude=Program(prelude, around.stages),
        body=Program(body, around.stages),
        refresh=Program(refresh, around.stages),
    )
