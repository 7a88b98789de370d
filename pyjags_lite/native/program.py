"""Programs: statements cut into steps, put in order, and bound to their kernels and tables."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numba import types

from pyjags_lite.native import runtime
from pyjags_lite.native.emit import Access, Write, kernel_text
from pyjags_lite.native.jit import Kernel, compiler
from pyjags_lite.native.memory import State
from pyjags_lite.native.numba_cache import address_of, native
from pyjags_lite.native.records import SlotList, unpack
from pyjags_lite.native.runtime import DOUBLES, Pointer, adjoints, at, call
from pyjags_lite.symbolic import Expr, ops, take_all, walk
from pyjags_lite.symbolic.expr import LITERAL

type PerRow = int | np.ndarray
_SHORTEST_RUN = 10  # rows that a step of a cheap kernel must average before its call costs less than gathering
_FEWEST_LANES = 2.5
_LARGEST_HOT_KERNEL = 3000  # nodes; the optimiser's time grows faster than linearly


@dataclass
class Statement:
    """Writes made for each of some rows. A stage runs its rows by level; rows of one level are independent."""

    rows: int
    writes: list[Write]
    level: PerRow = 0
    stage: PerRow = 0

    def expressions(self) -> list[Expr]:
        return [expr for write in self.writes for expr in write[:2]]

    def take(self, rows: np.ndarray) -> Statement:
        taken = iter(take_all(self.expressions(), rows))
        writes = [write._replace(target=next(taken), value=next(taken)) for write in self.writes]
        return Statement(len(rows), writes, take_rows(self.level, rows), take_rows(self.stage, rows))


@dataclass
class Invocation:
    """A ``native`` function ``(x, y, dx, dy, size)`` called on blocks of the state, one pair for each row."""

    function: Any
    inputs: np.ndarray  # the first slot of each block
    outputs: np.ndarray
    size: int
    work: float  # for each row
    level: PerRow = 0
    stage: PerRow = 0

    @property
    def rows(self) -> int:
        return len(self.inputs)

    def take(self, rows: np.ndarray) -> Invocation:
        level, stage = take_rows(self.level, rows), take_rows(self.stage, rows)
        return replace(self, inputs=self.inputs[rows], outputs=self.outputs[rows], level=level, stage=stage)


type Instruction = Statement | Invocation


def take_rows(per_row: PerRow, rows: np.ndarray) -> PerRow:
    return per_row[rows] if isinstance(per_row, np.ndarray) else per_row


class _Call(NamedTuple):
    function: int
    inputs: SlotList
    outputs: SlotList
    size: int


@native
def _invoke(state: Pointer, arguments: int, count: int) -> None:
    function, inputs, outputs, size = unpack(arguments, _Call)
    for row in range(count):
        x, y = inputs[row], outputs[row]
        call(function, at(state, x), at(state, y), at(adjoints(state), x), at(adjoints(state), y), size)


class _Steps(NamedTuple):
    """The calls of one kernel."""

    kernel: Kernel | Callable[[], int]
    order: np.ndarray  # (stage, level) of each call
    arguments: np.ndarray  # a row of words for each call
    counts: np.ndarray
    tables: list[np.ndarray]  # what the words point into
    work: float


def _sorted(instruction: Any) -> tuple[Any, np.ndarray]:
    """The instruction with its rows in running order, and where the stage or level changes."""
    keys = [key for key in (instruction.level, instruction.stage) if isinstance(key, np.ndarray)]
    breaks = np.zeros(instruction.rows - 1, bool)
    if keys:
        order = np.lexsort(keys)
        if (order[1:] < order[:-1]).any():
            instruction = instruction.take(order)
        for key in keys:
            breaks |= np.diff(key[order]) != 0
    return instruction, breaks


def _cut(instruction: Instruction, breaks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    bounds = np.concatenate([[0], breaks.nonzero()[0] + 1, [instruction.rows]])
    order = np.empty((len(bounds) - 1, 2), np.int64)
    order[:, 0], order[:, 1] = take_rows(instruction.stage, bounds[:-1]), take_rows(instruction.level, bounds[:-1])
    return bounds[:-1], bounds[1:] - bounds[:-1], order


def _invocation_steps(invocation: Invocation) -> _Steps:
    invocation, breaks = _sorted(invocation)
    starts, counts, order = _cut(invocation, breaks)
    tables = [np.ascontiguousarray(table, np.int32) for table in (invocation.inputs, invocation.outputs)]
    function = address_of(invocation.function, DOUBLES, DOUBLES, DOUBLES, DOUBLES, types.int64)
    inputs, outputs = (table.ctypes.data + table.itemsize * starts for table in tables)
    calls = _Call(function=function, inputs=inputs, outputs=outputs, size=invocation.size)
    arguments = np.column_stack(np.broadcast_arrays(*calls)).astype(np.int64)
    kernel = partial(address_of, _invoke, DOUBLES, types.int64, types.int64)
    return _Steps(kernel, order, arguments, counts, tables, invocation.work * invocation.rows)


def _choose_access(
    leaves: list[Expr], breaks: np.ndarray, hot: bool, cost: float
) -> tuple[dict[Expr, Access], np.ndarray]:
    """Prefer strides to gathers, cutting the rows into more steps where long runs allow it."""
    access = {leaf: Access.SAME if leaf.rows == 1 else Access.TABLE for leaf in leaves}
    options: list[tuple[Any, ...]] = []
    for leaf in leaves if hot else ():
        if leaf.rows > 1 and not leaf.known:
            gaps = leaf.array[1:] - leaf.array[:-1]
            for kind, gap in ((Access.SAME, 0), (Access.RAMP, 1)):
                extra = (gaps != gap) & ~breaks
                options.append((np.count_nonzero(extra), len(options), leaf, kind, extra))
    allowed: Any = max(np.count_nonzero(breaks), (len(breaks) + 1) // (_SHORTEST_RUN + cost / 8) - 1)
    for count, _, leaf, kind, extra in sorted(options):
        if count <= allowed and access[leaf] is Access.TABLE and np.count_nonzero(breaks | extra) <= allowed:
            access[leaf], breaks = kind, breaks | extra
    return access, breaks


def _statement_steps(statement: Statement, hot: bool, alone: Callable[[Statement], bool]) -> _Steps:
    statement, breaks = _sorted(statement)
    nodes = walk(statement.expressions())
    hot = hot and len(nodes) < _LARGEST_HOT_KERNEL
    wide = hot and statement.rows >= _FEWEST_LANES * (np.count_nonzero(breaks) + 1)
    if hot and not isinstance(statement.level, np.ndarray) and any(map(ops.is_random, nodes)):
        wide = True  # even for one row, so that a draw rounds alike whichever other rows are drawn
    width = compiler().width if wide else 1
    if width == 1 and isinstance(statement.level, np.ndarray) and alone(statement):
        # A scalar loop runs its rows in order, so a recursion needs only one call.
        breaks = np.diff(np.broadcast_to(statement.stage, statement.rows)) != 0
    leaves = [node for node in nodes if not node.args and node.op is not LITERAL and not ops.is_random(node)]
    access, breaks = _choose_access(leaves, breaks, hot, sum(node.op.cost for node in nodes))
    starts, counts, order = _cut(statement, breaks)
    arguments = np.empty((len(starts), len(leaves)), np.int64)
    for position, (leaf, kind) in enumerate(access.items()):
        if kind is Access.TABLE:
            arguments[:, position] = leaf.array.ctypes.data + leaf.array.itemsize * starts
        else:
            array = leaf.array.view(np.int64) if leaf.known else leaf.array
            arguments[:, position] = array[0] if leaf.rows == 1 else array[starts]
    kernel = compiler().request(
        *kernel_text(statement.writes, access, width, len(starts) == statement.rows and width == 1), hot
    )
    tables = [leaf for leaf in leaves if access[leaf] is Access.TABLE]
    passes = np.ceil(counts / width).sum()
    work = 5 * len(counts) + 0.6 * passes * sum(max(node.op.cost, 1) for node in nodes if node.rows > 1 or width == 1)
    work += statement.rows * sum(not leaf.known for leaf in tables)
    return _Steps(kernel, order, arguments, counts, [leaf.array for leaf in tables], work)


class Program:
    """Instructions ready to run on any chain's state. Cold code is compiled quickly, hot code well."""

    def __init__(self, instructions: Sequence[Instruction], stages: int = 1, hot: bool = True) -> None:
        self.stages = stages
        instructions = [instruction for instruction in instructions if instruction.rows]
        spans = np.array(
            [
                (np.min(i.level), np.max(i.level)) if isinstance(i.level, np.ndarray) else (i.level,) * 2
                for i in instructions
            ]
        )

        def alone(statement: Statement) -> bool:
            overlapping = (spans[:, 0] <= np.max(statement.level)) & (spans[:, 1] >= np.min(statement.level))
            return np.count_nonzero(overlapping) == 1

        self._steps: list[_Steps] = [
            _statement_steps(i, hot, alone) if isinstance(i, Statement) else _invocation_steps(i) for i in instructions
        ]

    @property
    def work(self) -> float:
        """Roughly the nanoseconds that all the stages take. It is counted, not timed, so that plans repeat."""
        return sum(steps.work for steps in self._steps)

    @cached_property
    def _table(self) -> np.ndarray:
        """Where each stage's steps begin, then (kernel, arguments, count) for every step."""
        rows = [np.empty((0, 5), np.int64)]
        for steps in self._steps:
            block = np.empty((len(steps.counts), 5), np.int64)
            block[:, :2], block[:, 4] = steps.order, steps.counts
            block[:, 2] = compiler().address(steps.kernel) if isinstance(steps.kernel, Kernel) else steps.kernel()
            block[:, 3] = steps.arguments.ctypes.data + steps.arguments.strides[0] * np.arange(len(block))
            rows.append(block)
        table = np.concatenate(rows)
        table = table[np.lexsort([table[:, 1], table[:, 0]])]
        begins = self.stages + 1 + 3 * np.searchsorted(table[:, 0], np.arange(self.stages + 1))
        return np.concatenate([begins, table[:, 2:].ravel()])

    @cached_property
    def address(self) -> int:
        return self._table.ctypes.data

    def run(self, state: State, stage: int = 0) -> None:
        state.grow()
        entry_point(runtime.run, 2)(state.address, self.address, stage)


@cache
def entry_point(function: Any, integers: int) -> Callable[..., None]:
    """A ``native`` function of a state and some integers, callable from Python without the GIL."""
    address = address_of(function, DOUBLES, *[types.int64] * integers)
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p, *[ctypes.c_int64] * integers)(address)
