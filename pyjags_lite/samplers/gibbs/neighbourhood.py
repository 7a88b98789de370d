"""What each of some nodes affects, and which of them are conditionally independent."""

from typing import Any, NamedTuple

import numpy as np

from pyjags_lite.errors import ModelError
from pyjags_lite.graph.density.densities import ParameterBlock
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.graph.nodes import Nodes
from pyjags_lite.native.dependencies import level_after
from pyjags_lite.native.emit import Write
from pyjags_lite.native.memory import sparse_zeros
from pyjags_lite.native.numba_cache import native
from pyjags_lite.native.program import Instruction, Program, Statement
from pyjags_lite.symbolic import load, take
from pyjags_lite.symbolic.batches import number_distinct, split_rows

_MOST_PAIRS = 200_000_000  # their tables take gigabytes
_ROWS_WORTH_A_CALL = 14  # a node with fewer would leave SIMD lanes empty in a call of its own
_MOST_MASKS = 4  # beyond which sorting is quicker


@native
def _visit(
    starts: np.ndarray, targets: np.ndarray, seeds: np.ndarray, marks: np.ndarray, found: np.ndarray, ends: np.ndarray
) -> bool:
    """List the descendants of each unit's seeds in ``found``. False if they do not fit.

    A unit's entry of ``ends`` comes as where its seeds end, and leaves as where its descendants do.
    """
    top, seed = 0, 0
    for unit in range(len(ends)):
        position = top
        while seed < ends[unit] or position < top:
            if seed < ends[unit]:
                vertex, seed = seeds[seed], seed + 1
            else:
                vertex, position = found[position], position + 1
            for edge in range(starts[vertex], starts[vertex + 1]):
                if marks[targets[edge]] != unit + 1:
                    if top == len(found):
                        return False
                    marks[targets[edge]], found[top] = unit + 1, targets[edge]
                    top += 1
        ends[unit] = top
    return True


@native
def _colour(found: np.ndarray, ends: np.ndarray, taken: np.ndarray, beyond: np.ndarray, colours: np.ndarray) -> None:
    """Greedy colouring. A vertex keeps its first 62 colours as bits, and of the others only the highest."""
    begin = 0
    for node in range(len(ends)):
        used, highest, colour = 0, 62, 0
        for position in range(begin, ends[node]):
            used |= taken[found[position]]
            if beyond[found[position]] > highest:
                highest = beyond[found[position]]
        while colour < 62 and used >> colour & 1:
            colour += 1
        colours[node] = colour if colour < 62 else highest
        for position in range(begin, ends[node]):
            if colour < 62:
                taken[found[position]] |= 1 << colour
            else:
                beyond[found[position]] = highest + 1
        begin = ends[node]


def _positions_by_value(values: np.ndarray) -> list[tuple[int, np.ndarray | slice]]:
    if not len(values):
        return []
    starts = np.append(0, (values[1:] != values[:-1]).nonzero()[0] + 1)
    distinct = np.unique(values[starts])
    if len(distinct) == 1:  # a table of positions would be the largest array of the plan
        return [(values[0], slice(None))]
    if len(distinct) <= _MOST_MASKS:
        return [(value, values == value) for value in distinct]
    return list(zip(distinct, split_rows(*number_distinct(values)), strict=True))


class Affected(NamedTuple):
    """Some rows of a step or a factor, each with the node that affects it."""

    step: Any
    rows: np.ndarray
    nodes: np.ndarray


class Units:
    """Sets of slots, in stages: no two of a stage affect the same factor, so they can be updated in lockstep."""

    def __init__(self, joint: Joint, seeds: np.ndarray, sizes: np.ndarray, subject: Nodes) -> None:
        self.joint = joint
        children, seeds = joint.dependencies.children, seeds.astype(np.int32)
        size, colours = children.shape[0], np.empty(len(sizes), np.int64)
        found = sparse_zeros(2 * size, np.int32)
        while not _visit(
            children.indptr, children.indices, seeds, sparse_zeros(size, np.int32), found, ends := sizes.cumsum()
        ):
            if len(found) > _MOST_PAIRS:
                problem = f"a Gibbs sweep over {subject.variable.name} takes more than {_MOST_PAIRS:,} terms"
                raise ModelError(problem, subject.span, 'Use samplers="auto" with n_adapt of 100 or more.')
            found = np.empty(4 * len(found), np.int32)
        found = found[: ends[-1]]
        _colour(found, ends, sparse_zeros(size, np.int64), sparse_zeros(size, np.int32), colours)
        self.order = order = np.argsort(colours, kind="stable")
        self.stage, self.stages = colours[order], int(colours.max()) + 1
        self.bounds = np.searchsorted(self.stage, np.arange(self.stages + 1))
        self.reaches = np.zeros(size, bool)
        self.reaches[found] = True

        step_of, row_of = joint.locations
        nodes = np.argsort(order).astype(np.int32).repeat(np.diff(ends, prepend=0))
        steps = [None, *joint.stored, *joint.factors]
        self.stored: list[Affected] = []
        self.factors: list[Affected] = []
        for number, pairs in _positions_by_value(step_of[found]):
            if number:
                affected = self._arranged(Affected(steps[number], row_of[found[pairs]], nodes[pairs]))
                (self.stored if number <= len(joint.stored) else self.factors).append(affected)
        self.top = level_after(affected.step for affected in self.stored)

    def _arranged(self, affected: Affected) -> Affected:
        """Rows in the order that suits a kernel: node by node if each has many, and otherwise across the nodes."""
        step, rows, nodes = affected
        if np.where(nodes[1:] == nodes[:-1], rows[1:] < rows[:-1], nodes[1:] < nodes[:-1]).any():
            order = np.argsort(nodes.astype(np.int64) * step.rows + rows, kind="stable")
            rows, nodes = rows[order], nodes[order]
        sizes = np.diff(np.searchsorted(nodes, np.arange(nodes[-1] + 2, dtype=nodes.dtype)))
        each = len(rows) / np.count_nonzero(sizes)
        side_by_side = np.count_nonzero(sizes) / self.stages
        if 1 < each < (max(side_by_side, _ROWS_WORTH_A_CALL) if each == sizes.max() else _ROWS_WORTH_A_CALL):
            rank = np.arange(len(rows)) - (sizes.cumsum() - sizes)[nodes]
            order = np.lexsort([rank, self.stage[nodes]])
            rows, nodes = rows[order], nodes[order]
        return Affected(step, rows, nodes)

    def stage_of(self, nodes: np.ndarray) -> np.ndarray | int:
        return 0 if self.stages == 1 else int(self.stage[nodes[0]]) if len(nodes) == 1 else self.stage[nodes]

    def refresh(self) -> list[Instruction]:
        """Recompute the stored values that a stage's nodes affect."""
        return [step.take(rows).instruction(self.stage_of(nodes)) for step, rows, nodes in self.stored]

    def log_densities(self, first: int) -> Program:
        """Refresh, and add the factors that each unit affects to a slot of its own, from ``first`` on."""
        body = self.refresh()
        for factor, rows, owners in self.factors:
            write = Write(load(first + owners), take(factor.expr, rows), adds=True)
            body.append(Statement(len(rows), [write], self.top, self.stage_of(owners)))
        return Program(body, self.stages)


class Neighbourhood(Units):
    """Units of one node each. ``free`` has them in the order of their stages."""

    def __init__(self, joint: Joint, free: ParameterBlock) -> None:
        super().__init__(joint, free.slots, np.ones(len(free.slots), np.int64), free.nodes)
        self.free = free.take(self.order)
