"""Writes definitions into the expressions that use them, so that kernels store little and algebra sees through."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from pyjags_lite.library.workspace import LARGEST_UNROLLED, Workspace, code_size
from pyjags_lite.native.definitions import Definition, RoutineCall, Step, restrict, slots_read
from pyjags_lite.native.dependencies import Dependencies, generations, schedule
from pyjags_lite.native.memory import sparse_zeros, with_room
from pyjags_lite.symbolic import Expr, Facts, data, load, ops, substitute, take, walk
from pyjags_lite.symbolic.batches import hull, label_rows, number_distinct, split_rows
from pyjags_lite.symbolic.expr import LOAD, UNKNOWN

_LARGEST_INLINED = 120  # nodes of an expression
_LONGEST_WRITTEN_OUT = 5  # recursion, such as what is left after each pass of a removal survey
_MOST_PARTS = 6  # that one definition may be split into
_FIXED = 0  # the source of slots that no step writes


class _SlotTable:
    """An integer for each slot, which grows with the state."""

    def __init__(self, space: Workspace) -> None:
        self._space, self._table = space, np.zeros(0, np.int32)

    @property
    def of(self) -> np.ndarray:
        if len(self._table) < self._space.slots.size:
            shorter, self._table = self._table, sparse_zeros(with_room(self._space.slots.size), np.int32)
            np.copyto(self._table[: len(shorter)], shorter, where=shorter != 0)
        return self._table

    def among(self, slots: np.ndarray) -> list[int]:
        found = self.of[slots]
        return [int(found[0])] if len(found) == 1 else np.bincount(found).nonzero()[0].tolist()


class Inliner:
    """Resolves the workspace's steps on demand into pieces, each with what it reads already written in."""

    def __init__(self, space: Workspace) -> None:
        self._space, self._seen = space, 0
        self._unresolved = _SlotTable(space)  # the number, from 1, of the step that writes a slot
        self._source, self._row = _SlotTable(space), _SlotTable(space)
        self._facts: list[Facts] = [UNKNOWN]
        self._pieces: list[Step | None] = [None]
        self._inlinable: list[bool] = [False]

    def declare(self, slots: np.ndarray, facts: Facts, piece: Step | None = None, inlinable: bool = False) -> None:
        """Say what is known of some slots: those that a sampler writes, or those of a piece."""
        self._source.of[slots], self._row.of[slots] = len(self._facts), np.arange(len(slots))
        self._facts.append(facts)
        self._pieces.append(piece)
        self._inlinable.append(inlinable)

    def inline[Root: Definition](self, roots: Sequence[Root]) -> list[Root]:
        """The same definitions, split where their rows read from different sources."""
        self._resolve([slots for root in roots for slots in root.read()])
        return [part for root in roots for part in self._inlined(root)]

    def expression(self, expr: Expr) -> Expr:
        """One expression, with whatever can be written in without splitting it."""
        self._resolve(Definition(np.zeros(1, int), expr).read())
        return self._written_in(expr)

    def steps_for(self, wanted: Sequence[np.ndarray], done: np.ndarray | None = None) -> list[Step]:
        """The pieces that compute the wanted slots, in order, but for the slots marked as ``done``."""
        self._resolve(wanted)
        found: dict[int, Step] = {}
        waiting = list(wanted)
        while waiting:
            for source in self._source.among(waiting.pop()):
                if source not in found and (piece := self._pieces[source]):
                    found[source] = piece
                    waiting += piece.read()
        pieces, size = [found[source] for source in sorted(found)], self._space.slots.size
        if done is not None:
            pieces = restrict(pieces, ~np.pad(done, (0, size - len(done))))
        return schedule(restrict(pieces, Dependencies(pieces, size).ancestors(*wanted)), size) if pieces else []

    def _resolve(self, wanted: Iterable[np.ndarray]) -> None:
        steps = self._space.steps
        for number in range(self._seen, len(steps)):
            self._unresolved.of[steps[number].written] = number + 1
        self._seen = len(steps)

        def writers(read: Iterable[np.ndarray]) -> list[int]:
            return [number - 1 for slots in read if len(slots) for number in self._unresolved.among(slots) if number]

        needs: dict[int, list[int]] = {}
        waiting = writers(wanted)
        while waiting:
            if (number := waiting.pop()) not in needs:
                needs[number] = writers(steps[number].read())
                waiting += needs[number]
        numbers = sorted(needs)
        position = {number: index for index, number in enumerate(numbers)}
        for generation in generations([[position[other] for other in needs[number]] for number in numbers]):
            for group in generation:
                recursive = len(group) > 1 or numbers[group[0]] in needs[numbers[group[0]]]
                self._resolve_group([steps[numbers[member]] for member in group], recursive)

    def _resolve_group(self, group: list[Step], recursive: bool) -> None:
        if recursive and len(group) == 1 and isinstance(whole := group[0], Definition):
            levels, count = number_distinct(Dependencies(group, self._space.slots.size).depths()[whole.slots])
            if count <= _LONGEST_WRITTEN_OUT:
                group, recursive = [whole.take(rows) for rows in split_rows(levels, count)], False
        for step in group if recursive else ():
            self.declare(step.written, UNKNOWN)
        for step in group:
            self._unresolved.of[step.written] = 0
            if isinstance(step, RoutineCall):
                inputs = self._facts_of(step.read()[0])
                smooth = Facts(continuous=inputs.continuous and step.routine.backward is not None)
                self.declare(step.written, inputs if step.routine.permutes else smooth, step)
                continue
            for piece in self._inlined(step):
                nodes = walk([piece.expr])
                inlinable = not recursive and len(nodes) <= _LARGEST_INLINED and not any(map(ops.is_random, nodes))
                self.declare(piece.slots, piece.facts or piece.expr.facts, piece, inlinable)

    def _facts_of(self, slots: np.ndarray) -> Facts:
        sources = self._source.among(slots) if len(slots) else []
        facts = [self._facts[source] for source in sources if source != _FIXED]
        if _FIXED in sources:
            facts.append(data(self._space.slots.image[slots[self._source.of[slots] == _FIXED]]).facts)
        return hull(facts) if facts else UNKNOWN

    def _inlined[Root: Definition](self, definition: Root) -> list[Root]:
        columns = []
        for leaf in definition.reads():
            if leaf.op is LOAD and leaf.rows > 1 and len(sources := self._source.among(leaf.array)) > 1:
                kinds = [source * self._inlinable[source] for source in sources]
                if 1 < len(set(kinds)) <= _MOST_PARTS:
                    columns.append(np.array(kinds)[np.searchsorted(sources, self._source.of[leaf.array])])
        parts = [definition]
        if columns and (classes := label_rows(columns, definition.rows, _MOST_PARTS))[1] <= _MOST_PARTS:
            parts = [definition.take(rows) for rows in split_rows(*classes)]
        return [replace(part, expr=self._written_in(part.expr)) for part in parts]

    def _written_in(self, expr: Expr) -> Expr:
        nodes = walk([expr])
        sources = {node: self._source.among(node.array) for node in nodes if node.op is LOAD}
        copies = Counter(found[0] for found in sources.values() if len(found) == 1)
        logged = {node.args[0] for node in nodes if node.op is ops.log}  # exact only if the log sees the definition
        replacements = {
            leaf: self._replacement(leaf, found, 1 if leaf in logged else copies[found[0]])
            for leaf, found in sources.items()
        }
        expr = substitute([expr], replacements)[0]
        if not any(node.op is ops.pick for node in nodes):
            return expr
        before = sum(node.op is ops.pick for node in nodes)
        picks = [node for node in walk([expr]) if node.op is ops.pick]
        if len(picks) < before:  # a subscript turned out to be fixed, which leaves a new load
            return self._written_in(expr)
        for pick in picks[::-1]:
            informed = ops.pick(*pick.args, tag=pick.tag._replace(facts=self._facts_of(slots_read(pick))))
            expr = substitute([expr], {pick: informed})[0]
        return expr

    def _replacement(self, leaf: Expr, sources: list[int], copies: int) -> Expr:
        source, *others = sources
        piece = self._pieces[source]
        if not others and self._inlinable[source] and isinstance(piece, Definition):
            if copies <= 3 or copies * code_size(piece.expr) <= LARGEST_UNROLLED:
                return take(piece.expr, self._row.of[leaf.array])
        if not others and source == _FIXED:
            return self._space.read(leaf.array)
        return load(leaf.array, self._facts_of(leaf.array))
