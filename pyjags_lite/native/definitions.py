"""Definitions: how some slots of the state are computed from others."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pyjags_lite.errors import Span
from pyjags_lite.native.emit import Write
from pyjags_lite.native.program import Invocation, PerRow, Statement, take_rows
from pyjags_lite.symbolic import Expr, Facts, load, ops, take, walk
from pyjags_lite.symbolic.batches import concatenate, structure
from pyjags_lite.symbolic.derivative import reads_state


def candidate_offsets(pick: Expr) -> np.ndarray:
    offsets, offset = pick.tag.offsets(), pick.args[1].facts
    return offsets[(offsets >= offset.low) & (offsets <= offset.high)]


def slots_read(node: Expr) -> np.ndarray:
    """Every slot that a load or a pick can read."""
    if node.op is not ops.pick:
        return node.array
    return (np.unique(node.args[0].array).astype(np.intp)[:, None] + candidate_offsets(node)).ravel()


@dataclass(eq=False)
class Definition:
    """``state[slots[row]] = expr`` for each row."""

    slots: np.ndarray
    expr: Expr
    span: Span | None = None
    level: PerRow = 0
    facts: Facts | None = None  # where more is known than the expression shows

    @property
    def rows(self) -> int:
        return len(self.slots)

    @property
    def written(self) -> np.ndarray:
        return self.slots

    @cached_property
    def slot_range(self) -> tuple[int, int]:
        return int(self.slots.min()), int(self.slots.max())

    def reads(self) -> list[Expr]:
        return self._reads

    @cached_property
    def _reads(self) -> list[Expr]:
        return [node for node in walk([self.expr]) if reads_state(node)]

    def read(self) -> list[np.ndarray]:
        return [slots_read(node) for node in self.reads()]

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, slots=self.slots[rows], expr=take(self.expr, rows), level=take_rows(self.level, rows))

    def instruction(self, stage: PerRow = 0) -> Statement:
        return Statement(self.rows, [Write(load(self.slots), self.expr)], self.level, stage)


@dataclass(frozen=True)
class Routine:
    """Native code ``(x, y, dx, dy, size)`` that fills the block y from the block x."""

    name: str
    forward: Any
    backward: Any = None  # adds to dx and clears dy; None if y is piecewise constant
    permutes: bool = False  # y holds the values of x


@dataclass(eq=False)
class RoutineCall:
    routine: Routine
    inputs: np.ndarray  # the first slot of each row's block
    slots: np.ndarray  # likewise, of its results
    input_count: int
    output_count: int
    size: int
    span: Span | None = None
    level: PerRow = 0
    extra_work: float = 0  # for each row, where the sizes of the blocks do not show it

    @property
    def rows(self) -> int:
        return len(self.slots)

    @property
    def written(self) -> np.ndarray:
        return (self.slots[:, None] + np.arange(self.output_count)).ravel()

    def read(self) -> list[np.ndarray]:
        return [(self.inputs[:, None] + np.arange(self.input_count)).ravel()]

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, inputs=self.inputs[rows], slots=self.slots[rows], level=take_rows(self.level, rows))

    def instruction(self, stage: PerRow = 0) -> Invocation:
        work = 20 + self.input_count + self.output_count + self.extra_work
        return Invocation(self.routine.forward, self.inputs, self.slots, self.size, work, self.level, stage)


type Step = Definition | RoutineCall


def restrict(steps: Iterable[Any], wanted: np.ndarray) -> list[Any]:
    """The rows of these steps whose slots are marked in ``wanted``."""
    kept = []
    for step in steps:
        rows = wanted[step.slots].nonzero()[0]
        if len(rows):
            kept.append(step if len(rows) == step.rows else step.take(rows))
    return kept


def merge_alike(steps: Iterable[Step]) -> list[Step]:
    """Join the definitions of one level and structure, which can then share a kernel call."""
    alike: dict[Any, list[Any]] = {}
    for step in steps:
        mergeable = isinstance(step, Definition) and not isinstance(step.level, np.ndarray)
        alike.setdefault((step.level, structure(step.expr)) if mergeable else step, []).append(step)  # type: ignore[union-attr]
    merged = []
    for first, *others in alike.values():
        if others:
            group = [first, *others]
            expr = concatenate([member.expr for member in group], [member.rows for member in group])
            first = Definition(np.concatenate([member.slots for member in group]), expr, first.span, first.level)
        merged.append(first)
    return merged
