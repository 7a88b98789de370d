"""Finds the nodes in which a log density is exactly minus half a sum of squared linear forms, and those forms."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pyjags_lite.native.definitions import RoutineCall, Step, slots_read
from pyjags_lite.native.dependencies import Dependencies
from pyjags_lite.samplers.gradient.compression import Term, as_square, reduce_squares
from pyjags_lite.samplers.gradient.objective import Summand
from pyjags_lite.symbolic import Expr, literal, loads, ops, substitute, take, walk
from pyjags_lite.symbolic.batches import label_rows, split_rows
from pyjags_lite.symbolic.derivative import dependents, reads_state
from pyjags_lite.symbolic.expr import LOAD
from pyjags_lite.symbolic.terms import ONE, Terms, split_terms, unknown_nodes

_POLYNOMIAL = (LOAD, ops.add, ops.sub, ops.neg, ops.mul, ops.square, ops.cancelling)
_MOST_PARTS, _MOST_READS = 100, 200  # past these, the algebra alone takes too long
OFFSET = -1  # in place of a node's slot


class Entries(NamedTuple):
    """Adds constant * value * node to each of some forms. Only other nodes move the value."""

    forms: np.ndarray
    nodes: np.ndarray
    constants: np.ndarray
    value: Expr


class _TooLarge(Exception):
    pass


def _read_by(exprs: Sequence[Expr]) -> list[np.ndarray]:
    return [slots_read(node) for node in walk(exprs) if reads_state(node)]


def _read_nonlinearly(exprs: Sequence[Expr]) -> list[np.ndarray]:
    others = [node for node in walk(exprs) if node.op not in _POLYNOMIAL and node.args]
    return _read_by([node.args[1] if node.op is ops.div else node for node in others])


def _by_unknown(expr: Expr) -> Terms:
    return split_terms(expr, unknown_nodes(expr))


class Squares:
    """One attempt to write the factors as ``rest``, free of the marked nodes, less half the sum of squared forms.

    It holds only if ``obstacles`` is empty; that lists slots which are read in some other way.
    """

    def __init__(self, factors: Sequence[Summand], steps: Sequence[Step], graph: Dependencies, nodes: np.ndarray):
        self.nodes, self.moved = nodes, graph.descendants(nodes.nonzero()[0])
        self.rest: list[Summand] = []
        self.entries: list[Entries] = []
        self.obstacles: list[np.ndarray] = []
        self.count, self._parts, self._steps = 0, 0, steps
        # What each slot is: 0 for one that the nodes do not move, 1 for a node, and then the steps that they move.
        self._kind, self._row = nodes.astype(np.intp), np.zeros(len(nodes), np.intp)
        for number, step in enumerate(steps, 2):
            self._kind[step.slots], self._row[step.slots] = number * self.moved[step.slots], np.arange(step.rows)
        for factor in factors:
            for expr, rows in self._written_out(*factor):
                self._add(expr, rows)

    def table(self) -> list[np.ndarray]:
        """The form, the node and the constant of every entry."""
        return [np.concatenate(parts) for parts in zip(*[entries[:3] for entries in self.entries], strict=True)]

    def _written_out(self, expr: Expr, rows: int) -> Iterator[Summand]:
        """Parts with the moving steps written in, in which each load reads nodes in all rows or in none."""
        reads = [leaf for leaf in loads([expr]) if self.moved[leaf.array].any()]
        for chosen in split_rows(*label_rows([self._kind[leaf.array] for leaf in reads], rows)):
            self._parts += bool(reads)
            if self._parts > _MOST_PARTS or len(reads) > _MOST_READS:
                raise _TooLarge
            part, stored = expr if len(chosen) == rows else take(expr, chosen), {}
            for leaf in loads([part]):
                if (kind := self._kind[leaf.array[0]]) > 1:
                    stored[leaf] = take(self._steps[kind - 2].expr, self._row[leaf.array])
            if stored:
                yield from self._written_out(substitute([part], stored)[0], len(chosen))
            else:
                yield part, len(chosen)

    def _moving(self, expr: Expr) -> set[Expr]:
        return dependents([expr], lambda node: bool(self.nodes[slots_read(node)].any()))

    def _add(self, expr: Expr, rows: int) -> None:
        moving = self._moving(expr)
        for atom, coefficient in split_terms(expr, moving).items():
            if atom is ONE:
                self.rest.append((coefficient, rows))
                continue
            (scale, constant), *more = _by_unknown(coefficient).items()
            if more:
                scale, constant = -2 * coefficient, literal(-0.5)
            if atom.op is not ops.square or scale.facts.low < 0 or constant.facts.high > 0:
                self.obstacles += _read_by([atom])
            elif curved := [part for part in split_terms(atom.args[0], moving) if part.args]:
                self.obstacles += map(self._fewer_nodes, curved)
            else:
                self._add_forms(reduce_squares(Term(constant, scale * atom, rows)))

    def _fewer_nodes(self, atom: Expr) -> np.ndarray:
        """A product is linear in one side once the other is given."""
        sides = [np.concatenate(_read_by([side])) for side in (atom.args if atom.op is ops.mul else [atom])]
        return min((np.unique(slots[self.nodes[slots]]) for slots in sides), key=len)

    def _add_forms(self, term: Term) -> None:
        constant, atom, rows = term
        scale, form = as_square(atom)  # type: ignore[misc]
        forms, root = self.count + np.arange(rows), np.sqrt(-2 * constant.column(rows))
        self.count += rows
        for node, coefficient in split_terms(form, self._moving(form)).items():
            slots = np.full(rows, OFFSET) if node is ONE else node.column(rows)
            for unknown, known in _by_unknown(coefficient).items():
                self.entries.append(Entries(forms, slots, root * known.column(rows), ops.sqrt(scale) * unknown))


def find_squares(
    factors: Sequence[Summand], steps: Sequence[Step], wanted: np.ndarray, needed: np.ndarray, barred: list[np.ndarray]
) -> Squares | None:
    """The squares in as many of the slots marked as ``wanted`` as can be, or None if those ``needed`` cannot.

    The nodes that it takes do not move the ``barred`` slots.
    """
    graph, exprs, obstacles = Dependencies(steps, len(wanted)), [expr for expr, _ in factors], list(barred)
    for step in steps:
        if isinstance(step, RoutineCall) or isinstance(step.level, np.ndarray):  # a recursion would fill every form
            obstacles += step.read()
        else:
            exprs.append(step.expr)
    obstacles += _read_nonlinearly(exprs)
    while (wanted := wanted & ~graph.ancestors(*obstacles)[: len(wanted)])[needed].all():
        try:
            squares = Squares(factors, steps, graph, wanted)
        except _TooLarge:
            break
        if not (obstacles := squares.obstacles):
            return squares
    return None
