"""A log density and its gradient with respect to some coordinates, as programs."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyjags_lite.library.workspace import Workspace
from pyjags_lite.native.definitions import Definition, RoutineCall, Step, merge_alike, restrict, slots_read
from pyjags_lite.native.dependencies import Dependencies, level_after, schedule
from pyjags_lite.native.emit import Write
from pyjags_lite.native.memory import Slots
from pyjags_lite.native.program import Instruction, Program, Statement
from pyjags_lite.samplers.gradient.compression import Term, hoist, in_runs, merge_rows, reduce_squares, share_scalars
from pyjags_lite.samplers.gradient.recursions import is_recursive, shorten_recursions
from pyjags_lite.symbolic import Expr, literal, load, substitute, total, walk
from pyjags_lite.symbolic.batches import concatenate, structure
from pyjags_lite.symbolic.derivative import dependents, gradient
from pyjags_lite.symbolic.expr import ADJOINT, adjoint
from pyjags_lite.symbolic.terms import ONE, inside_atoms, split_terms

Summand = tuple[Expr, int]  # an expression, to be summed over this many rows
_LEAST_KEPT_COST = 12
_MOST_FUSED, _FEWEST_JOINED = 40, 12


@dataclass
class Objective:
    prelude: Program  # what the coordinates do not affect
    forward: Program  # the steps that they do affect
    gradient: Program  # those, then the log density, added to its slot, and its derivatives, added to the adjoints
    log_density: int


def _fused(steps: Iterable[Step]) -> list[list[Step]]:
    """Definitions of one level and length share a kernel, and so their common subexpressions."""
    groups: dict[Any, list[Step]] = {}
    for step in steps:
        plain = isinstance(step, Definition) and isinstance(step.level, int)
        groups.setdefault((step.level, step.rows) if plain else step, []).append(step)
    return [
        group[first : first + 2 * _MOST_FUSED]
        for group in groups.values()
        for first in range(0, len(group), 2 * _MOST_FUSED)
    ]


def forward_instructions(steps: Iterable[Step]) -> list[Instruction]:
    return [_forward(group) for group in _fused(steps)]


def _forward(group: list[Step]) -> Instruction:
    if len(group) == 1:
        return group[0].instruction()
    return Statement(group[0].rows, [Write(load(step.slots), step.expr) for step in group], group[0].level)  # type: ignore[union-attr]


def _joined(factors: Iterable[Summand]) -> Iterator[Summand]:
    """Many small factors of one structure, as a generated file has them, become one batch."""
    alike: dict[Any, list[Summand]] = {}
    for number, (expr, rows) in enumerate(factors):
        alike.setdefault(structure(expr) if rows == 1 else number, []).append((expr, rows))
    for group in alike.values():
        exprs, counts = zip(*group, strict=True)
        yield from [(concatenate(exprs, counts), sum(counts))] if len(group) >= _FEWEST_JOINED else group


def _costly_parts(derivatives: list[Expr], kept: Container[Expr]) -> list[Expr]:
    """The largest parts that read no adjoint and take much work, given what is kept already."""
    later: set[Expr] = set()
    costly: set[Expr] = set()
    nodes = walk(derivatives, kept.__contains__)
    for node in nodes:
        if node.op is ADJOINT or not later.isdisjoint(node.args):
            later.add(node)
        elif node.op.cost >= _LEAST_KEPT_COST or not costly.isdisjoint(node.args):
            costly.add(node)
    return list(dict.fromkeys(a for node in nodes if node in later for a in node.args if a in costly))


class _Builder:
    def __init__(self, slots: Slots, coordinates: np.ndarray, steps: Sequence[Step]) -> None:
        self._slots, self._coordinates = slots, coordinates
        self._space = Workspace(slots)
        self._space.steps = list(steps)
        self._find_active()

    def _find_active(self) -> None:
        self._active = Dependencies(self._space.steps, self._slots.size).descendants(self._coordinates)[
            : self._slots.size
        ]

    def _is_active(self, node: Expr) -> bool:
        read = slots_read(node)
        return bool(self._active[read[read < len(self._active)]].any())

    def _moving(self, expr: Expr) -> set[Expr]:
        return dependents([expr], self._is_active)

    def _summands(self, factors: Iterable[Summand]) -> list[Summand]:
        """The factors' moving terms, compressed, and joined where they have as many rows."""
        by_rows: dict[int, list[Expr]] = {}
        for expr, rows in _joined(factors):
            moving = self._moving(expr)
            terms = split_terms(expr, moving)
            terms = split_terms(expr, moving, inside_atoms(terms))
            for atom, coefficient in terms.items():
                if atom is not ONE:
                    term = reduce_squares(merge_rows(Term(coefficient, atom, rows), self._space))
                    by_rows.setdefault(term.rows, []).append(term.coefficient * term.atom)
        summands = []
        for rows, parts in by_rows.items():
            for first in range(0, len(parts), 2 * _MOST_FUSED):
                expr = total(parts[first : first + 2 * _MOST_FUSED])
                summands.append((in_runs(hoist(expr, rows, self._moving(expr), self._space), rows), rows))
        return summands

    def _adjoint_writes(self, seeded: list[tuple[Expr, Expr]]) -> list[Write]:
        partials = gradient(seeded, self._is_active)
        return [Write(target, value, adds=True, to_adjoint=True) for target, value in partials.items()]

    def _both_ways(self, group: list[Step], mirror: int) -> tuple[Instruction, Instruction | None]:
        """The forward pass keeps the costly parts of the derivatives, which share most of their work with it."""
        first, forward = group[0], _forward(group)
        if isinstance(first, RoutineCall):
            back = first.routine.backward
            return forward, replace(first.instruction(), function=back, level=mirror - first.level) if back else None
        assert isinstance(forward, Statement)
        writes = self._adjoint_writes([(write.value, adjoint(write.target.array)) for write in forward.writes])
        values = [write.value for write in writes]
        kept = {
            value: load(target.array, value.facts)
            for target, value, *_ in forward.writes
            if value.args and value.rows == first.rows
        }
        for part in _costly_parts(values, kept):
            kept[part] = load(self._slots.new(first.rows if part.rows > 1 else 1), part.facts)
            forward.writes.append(Write(kept[part], part))
        writes = [write._replace(value=value) for write, value in zip(writes, substitute(values, kept), strict=True)]
        writes += [Write(load(step.slots), literal(0), to_adjoint=True) for step in group]
        return forward, Statement(first.rows, writes, mirror - first.level)

    def _share_scalars(self, summands: list[Summand]) -> list[Summand]:
        """Compute once what several kernels would each compute before their loop, such as a precision."""
        steps = self._space.steps
        active = {n: s for n, s in enumerate(steps) if isinstance(s, Definition) and self._active[s.slots].all()}
        exprs = share_scalars([expr for expr, _ in summands] + [step.expr for step in active.values()], self._space)
        for (number, step), expr in zip(active.items(), exprs[len(summands) :], strict=True):
            steps[number] = replace(step, expr=expr)
        return [(expr, rows) for expr, (_, rows) in zip(exprs, summands, strict=False)]

    def build(self, factors: Iterable[Summand], always_fresh: np.ndarray) -> Objective:
        space = self._space
        summands = self._summands(factors)
        shorten_recursions(space)
        self._find_active()
        for number in range(len(space.steps)):
            step = space.steps[number]
            if isinstance(step, Definition) and not is_recursive(step) and self._active[step.slots].all():
                space.steps[number] = replace(step, expr=hoist(step.expr, step.rows, self._moving(step.expr), space))
        self._find_active()
        summands = self._share_scalars(summands)
        self._find_active()
        size = self._slots.size
        stale = ~self._active & ~np.pad(always_fresh, (0, size - len(always_fresh)))
        prelude, steps = (merge_alike(schedule(restrict(space.steps, mask), size)) for mask in (stale, self._active))
        groups, top, log_density = _fused(steps), level_after(steps), self._slots.reserve(1, 0)
        passes = [self._both_ways(group, 2 * top) for group in groups]
        forward, backward = [ahead for ahead, _ in passes], [back for _, back in passes if back]
        middle = [
            Statement(rows, [Write(load([log_density]), expr, adds=True), *self._adjoint_writes([(expr, ONE)])], top)
            for expr, rows in summands
        ]
        return Objective(
            Program(forward_instructions(prelude)),
            Program(forward),
            Program([*forward, *middle, *backward]),
            log_density,
        )


def build_objective(
    slots: Slots, coordinates: np.ndarray, factors: Iterable[Summand], steps: Sequence[Step], always_fresh: np.ndarray
) -> Objective:
    """``always_fresh`` marks the slots whose steps other samplers keep up to date."""
    return _Builder(slots, coordinates, steps).build(factors, always_fresh)
