"""The integral of exp(-|A x + b|^2 / 2) over x, its derivative, and a draw of x, from a planned QR factorisation.

Rotations never form A'A. They keep their digits where one precision is 1e20 times another, as under a vague prior,
and where the data have a large mean.
"""

import math
from typing import NamedTuple

import numpy as np

from pyjags_lite.native.blocks import BLOCK, add_scaled, clear, dot, multiply, rotate
from pyjags_lite.native.definitions import Routine
from pyjags_lite.native.numba_cache import native, native_inline
from pyjags_lite.native.program import Program
from pyjags_lite.native.records import Doubles, Rows, SlotList, unpack
from pyjags_lite.native.runtime import (
    Pointer,
    at,
    normal,
    run,
)

_SMALLEST_SQUARE = 1e-290  # below this, underflow would spoil an angle
# One lane is changed by arithmetic on its whole block: a block that is read just after a narrower write has to wait.
MASKS = np.hstack([1 - np.eye(BLOCK), np.eye(BLOCK)])


class Rotation(NamedTuple):
    pivot: int  # the first cell of that row
    other: int
    lane: int


class Node(NamedTuple):
    slot: int
    row: int  # the first cell of its row of R
    pivot: int  # a cell
    end: int  # of its terms


class Term(NamedTuple):
    """Another cell of a node's row, and the slot of that column's node."""

    cell: int
    slot: int


class Plan(NamedTuple):
    """A *cell* is a place in the matrix [b A], whose rows are ``width`` apart."""

    result: int  # the slot before the matrix, its derivative, and each rotation's cosine and sine
    size: int  # of a matrix
    width: int
    masks: Doubles
    input_count: int
    entry_ends: SlotList  # for each input; an entry adds a constant times its input to a cell
    entry_cells: SlotList
    constants: Doubles
    rotation_count: int
    rotations: Rows[Rotation]
    back_count: int
    way_back: Rows[Rotation]
    residual_count: int
    residuals: SlotList  # the cells of b in the rows that end up with nothing else
    node_count: int
    nodes: Rows[Node]  # the last one first
    terms: Rows[Term]
    refresh: Program  # the stored steps below the nodes


@native_inline
def _block_and_mask(plan: Plan, row: Pointer, lane: int, width: int) -> tuple[Pointer, Pointer]:
    within = lane & (BLOCK - 1)
    return row if width == BLOCK else at(row, lane - within), at(plan.masks, 2 * BLOCK * within)


@native_inline
def _triangulate(plan: Plan, matrix: Pointer, width: int) -> None:
    for k in range(plan.rotation_count):
        rotation, angle = plan.rotations[k], at(matrix, 2 * (plan.size + k))
        pivot, other, lane = at(matrix, rotation.pivot), at(matrix, rotation.other), rotation.lane
        a, b = pivot[lane], other[lane]
        square = a * a + b * b
        if square < _SMALLEST_SQUARE:
            cosine, sine = 1.0, 0.0
        else:
            reciprocal = math.sqrt(square) * (1 / square)  # the root and the division run side by side
            cosine, sine = a * reciprocal, b * reciprocal
        angle[0], angle[1] = cosine, sine
        rotate(pivot, other, cosine, sine, width)
        block, mask = _block_and_mask(plan, other, lane, width)
        multiply(block, block, mask, BLOCK)


@native_inline
def _rotate_back(plan: Plan, factor: Pointer, width: int) -> None:
    """Carry the derivative back through the rotations, which leave the integral as it is.

    In a row that has left a column's front, it is orthogonal to that column's row of R, which settles it in that
    column. Differentiating the angles instead would divide by entries that can cancel to nothing.
    """
    slopes, angle = at(factor, plan.size), at(factor, 2 * (plan.size + plan.rotation_count))
    for k in range(plan.back_count):
        step = plan.way_back[k]
        other, lane = at(slopes, step.other), step.lane
        if lane < 0:
            angle = at(angle, -2)
            rotate(at(slopes, step.pivot), other, angle[0], -angle[1], width)
        else:
            pivot, (block, mask) = at(factor, step.pivot), _block_and_mask(plan, other, lane, width)
            multiply(block, block, mask, BLOCK)
            add_scaled(block, dot(pivot, other, width) * (-1 / pivot[lane]), at(mask, BLOCK), BLOCK)


@native
def _log_integral(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, address: int) -> None:
    plan, matrix, entry = unpack(address, Plan), at(y, 1), 0
    clear(matrix, plan.size)
    for i in range(plan.input_count):
        value, end = x[i], plan.entry_ends[i]
        while entry < end:
            matrix[plan.entry_cells[entry]] += plan.constants[entry] * value
            entry += 1
    if plan.width == BLOCK:
        _triangulate(plan, matrix, BLOCK)
    else:
        _triangulate(plan, matrix, plan.width)
    total, product = 0.0, 1.0
    for k in range(plan.residual_count):
        total += 0.5 * matrix[plan.residuals[k]] ** 2
    for k in range(plan.node_count):
        product *= abs(matrix[plan.nodes[k].pivot])
        if not 1e-100 < product < 1e100:
            total, product = total + math.log(product), 1.0
    total += math.log(product)
    y[0] = -total if math.isfinite(total) else math.nan


@native
def _log_integral_back(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, address: int) -> None:
    plan, factor, entry = unpack(address, Plan), at(y, 1), 0
    slopes = at(factor, plan.size)
    clear(slopes, plan.size)
    for k in range(plan.residual_count):
        cell = plan.residuals[k]
        slopes[cell] = -factor[cell]
    for k in range(plan.node_count):
        cell = plan.nodes[k].pivot
        slopes[cell] = -1 / factor[cell]
    if plan.width == BLOCK:
        _rotate_back(plan, factor, BLOCK)
    else:
        _rotate_back(plan, factor, plan.width)
    for i in range(plan.input_count):
        slope, end = 0.0, plan.entry_ends[i]
        while entry < end:
            slope += plan.constants[entry] * slopes[plan.entry_cells[entry]]
            entry += 1
        dx[i] += dy[0] * slope
    dy[0] = 0


@native
def redraw(state: Pointer, address: int) -> None:
    """Solve R x + b = z for standard normal z."""
    plan, term = unpack(address, Plan), 0
    if math.isnan(state[plan.result]):
        return
    factor, terms = at(state, plan.result + 1), plan.terms
    for k in range(plan.node_count):
        node = plan.nodes[k]
        rest, reciprocal = normal(state) - factor[node.row], 1 / factor[node.pivot]
        while term < node.end:
            rest -= factor[terms[term].cell] * state[terms[term].slot]
            term += 1
        state[node.slot] = rest * reciprocal
    run(state, plan.refresh, 0)


LOG_INTEGRAL = Routine("integral over normal nodes", _log_integral, _log_integral_back)
