"""The integral of exp(-|A x + b|^2 / 2) over x, its derivative, and a draw of x, from a planned QR factorisation.

Rotations never form A'A. They keep their digits where one precision is 1e20 times another, as under a vague prior,
and where the data have a large mean.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pyjags_lite.native.blocks import BLOCK, add_scaled, clear, dot, multiply, rotate
from pyjags_lite.native.definitions import Routine
from pyjags_lite.native.numba_cache import native, native_inline
from pyjags_lite.native.runtime import Pointer, Word, at, doubles, normal, run, slots, unpack

_SMALLEST_SQUARE = 1e-290  # below this, underflow would spoil an angle
# One lane is changed by arithmetic on its whole block: a block that is read just after a narrower write has to wait.
MASKS = np.hstack([1 - np.eye(BLOCK), np.eye(BLOCK)])


class Plan(NamedTuple):
    """A *cell* is a place in the matrix [b A], whose rows are ``width`` apart."""

    result: Word  # the slot before the matrix, its derivative, and each rotation's cosine and sine
    size: Word  # of a matrix
    width: Word
    masks: Word
    input_count: Word
    entry_ends: Word  # for each input; an entry adds a constant times its input to a cell
    entry_cells: Word
    constants: Word
    rotation_count: Word
    rotations: Word  # the first cells of the two rows, and the lane
    back_count: Word
    way_back: Word  # likewise
    residual_count: Word
    residuals: Word  # the cells of b in the rows that end up with nothing else
    node_count: Word
    nodes: Word  # the slot, the first cell of its row of R, the pivot's cell and the end of its terms; last one first
    terms: Word  # the other cells of those rows, each with its node's slot
    refresh: Word  # the stored steps below the nodes


@native_inline
def _block_and_mask(plan: Plan, row: Pointer, lane: int, width: int) -> tuple[Pointer, Pointer]:
    within = lane & (BLOCK - 1)
    return row if width == BLOCK else at(row, lane - within), at(doubles(plan.masks), 2 * BLOCK * within)


@native_inline
def _triangulate(plan: Plan, matrix: Pointer, width: int) -> None:
    for k in range(plan.rotation_count):
        rotation, angle = at(slots(plan.rotations), 3 * k), at(matrix, 2 * (plan.size + k))
        pivot, other, lane = at(matrix, rotation[0]), at(matrix, rotation[1]), rotation[2]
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
        step = at(slots(plan.way_back), 3 * k)
        other, lane = at(slopes, step[1]), step[2]
        if lane < 0:
            angle = at(angle, -2)
            rotate(at(slopes, step[0]), other, angle[0], -angle[1], width)
        else:
            pivot, (block, mask) = at(factor, step[0]), _block_and_mask(plan, other, lane, width)
            multiply(block, block, mask, BLOCK)
            add_scaled(block, dot(pivot, other, width) * (-1 / pivot[lane]), at(mask, BLOCK), BLOCK)


@native
def _log_integral(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, address: int) -> None:
    plan, matrix, entry = unpack(address, Plan), at(y, 1), 0
    clear(matrix, plan.size)
    for i in range(plan.input_count):
        value, end = x[i], slots(plan.entry_ends)[i]
        while entry < end:
            matrix[slots(plan.entry_cells)[entry]] += doubles(plan.constants)[entry] * value
            entry += 1
    if plan.width == BLOCK:
        _triangulate(plan, matrix, BLOCK)
    else:
        _triangulate(plan, matrix, plan.width)
    total, product = 0.0, 1.0
    for k in range(plan.residual_count):
        total += 0.5 * matrix[slots(plan.residuals)[k]] ** 2
    for k in range(plan.node_count):
        product *= abs(matrix[slots(plan.nodes)[4 * k + 2]])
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
        cell = slots(plan.residuals)[k]
        slopes[cell] = -factor[cell]
    for k in range(plan.node_count):
        cell = slots(plan.nodes)[4 * k + 2]
        slopes[cell] = -1 / factor[cell]
    if plan.width == BLOCK:
        _rotate_back(plan, factor, BLOCK)
    else:
        _rotate_back(plan, factor, plan.width)
    for i in range(plan.input_count):
        slope, end = 0.0, slots(plan.entry_ends)[i]
        while entry < end:
            slope += doubles(plan.constants)[entry] * slopes[slots(plan.entry_cells)[entry]]
            entry += 1
        dx[i] += dy[0] * slope
    dy[0] = 0


@native
def redraw(state: Pointer, address: int) -> None:
    """Solve R x + b = z for standard normal z."""
    plan, term = unpack(address, Plan), 0
    if math.isnan(state[plan.result]):
        return
    factor, terms = at(state, plan.result + 1), slots(plan.terms)
    for k in range(plan.node_count):
        node = at(slots(plan.nodes), 4 * k)
        rest, reciprocal = normal(state) - factor[node[1]], 1 / factor[node[2]]
        while term < node[3]:
            rest -= factor[terms[2 * term]] * state[terms[2 * term + 1]]
            term += 1
        state[node[0]] = rest * reciprocal
    run(state, plan.refresh, 0)


LOG_INTEGRAL = Routine("integral over normal nodes", _log_integral, _log_integral_back)
