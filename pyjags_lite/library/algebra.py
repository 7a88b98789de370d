"""Vector and matrix operations on tensors, shared by the functions and the distributions."""

import numpy as np

from pyjags_lite.library import routines
from pyjags_lite.library.pencils import Pencil, as_pencil
from pyjags_lite.library.tensor import ShapeError, Tensor, describe_shape, join, matrix_product
from pyjags_lite.native.definitions import Definition, RoutineCall
from pyjags_lite.symbolic import Expr, ops, total
from pyjags_lite.symbolic.expr import LOAD

_LONGEST_UNROLLED_SUM = 6


def order_of(matrix: Tensor) -> int:
    if matrix.size == 1:
        return 1
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ShapeError(f"a square matrix, but has {describe_shape(matrix.shape)}")
    return matrix.shape[0]


def running_sum(vector: Tensor) -> Tensor:
    if vector.size > _LONGEST_UNROLLED_SUM:
        return vector.call(routines.RUNNING_SUM, vector.size, vector.size)
    sums = [vector.select(0)]
    for element in range(1, vector.size):
        sums.append(sums[-1].map(ops.add, vector.select(element)))
    return join(sums)


def inverse_and_log_determinant(matrix: Tensor) -> tuple[Tensor, Expr]:
    n = order_of(matrix)
    if n == 1:
        return matrix.map(lambda a: ops.where(a > 0, 1 / a, ops.NAN)), ops.log(matrix.expr)
    if (pencil := as_pencil(matrix)) and len(pencil.scales) == 1:
        scale = ops.where(pencil.scales[0] > 0, 1 / pencil.scales[0], ops.NAN)
        return _unscaled_inverse(pencil).map(ops.mul, scale), pencil.log_determinant()
    results = matrix.call(routines.INVERSE, n * n + 1, n, scratch=2 * n * n)
    return results.select(matrix.positions()), results[-1]


def _unscaled_inverse(pencil: Pencil) -> Tensor:
    product = pencil.basis @ pencil.basis.T
    return pencil.like.constant((product + product.T) / 2)


def inverse(matrix: Tensor) -> Tensor:
    return inverse_and_log_determinant(matrix)[0]


def inverted(matrix: Tensor) -> Tensor | None:
    """The matrix that ``matrix`` is the inverse of, if the model defines it so and all instances share it."""
    if matrix.choice or matrix.stored.op is not LOAD or matrix.stored.rows != matrix.size:
        return None
    slots = matrix.stored.array
    for step in reversed(matrix.space.steps):
        if isinstance(step, Definition):
            if step.expr.op is LOAD and np.array_equal(step.slots, slots):
                slots = step.expr.array
        elif _gives_inverse(step, slots):
            return Tensor(matrix.space, matrix.space.read(step.read()[0]), matrix.shape, matrix.count, matrix.source)
    return None


def _gives_inverse(call: RoutineCall, slots: np.ndarray) -> bool:
    return call.routine is routines.INVERSE and call.rows == 1 and np.array_equal(call.written[: call.size**2], slots)


def log_determinant(matrix: Tensor) -> Expr:
    """NaN unless the matrix is symmetric and positive definite."""
    n = order_of(matrix)
    if n == 1:
        return ops.log(matrix.expr)
    if original := inverted(matrix):
        return -inverse_and_log_determinant(original)[1]
    if pencil := as_pencil(matrix):
        return pencil.log_determinant()
    return matrix.call(routines.LOG_DETERMINANT, 1, n, scratch=3 * n * n)[0]


def lower_root(matrix: Tensor) -> Tensor:
    """The lower triangular L with L L' equal to the matrix."""
    n = order_of(matrix)
    return matrix.call(routines.CHOLESKY, n * n + 1, n).select(1 + np.arange(n * n).reshape(n, n))


def quadratic_form(matrix: Tensor, vector: Tensor) -> Expr:
    """v' M v for a symmetric M."""
    row, column = np.triu_indices(vector.size)
    if matrix.known and (filled := matrix.stored.column(matrix.size * matrix.stored_count) != 0).any():
        kept = filled.reshape(matrix.size, -1).any(axis=1)[column * vector.size + row] | (row == column)
        row, column = row[kept], column[kept]
    vector = vector.saved()
    twice = vector.constant(np.where(row == column, 1.0, 2.0))
    entries = matrix.select(column * vector.size + row)
    return entries.map(
        lambda m, weight, a, b: weight * m * (a * b), twice, vector.select(row), vector.select(column)
    ).sum()


def inverse_form(pencil: Pencil, vector: Tensor) -> Expr:
    """v' M^-1 v."""
    if len(pencil.scales) == 1:
        return quadratic_form(_unscaled_inverse(pencil), vector) / pencil.scales[0]
    rotated = matrix_product(vector.constant(pencil.basis.T), vector.reshape(vector.size, 1)).flat()
    return rotated.map(lambda z, variance: ops.square(z) / variance, pencil.spectrum()).sum()


def precision_terms(precision: Tensor, vector: Tensor) -> tuple[Expr, Expr]:
    """log |P| and v' P v."""
    if (covariance := inverted(precision)) and (pencil := as_pencil(covariance)):
        return -pencil.log_determinant(), inverse_form(pencil, vector)
    if not (pencil := as_pencil(precision)):
        return log_determinant(precision), quadratic_form(precision, vector)
    parts = zip(pencil.scales, pencil.matrices, strict=True)
    return pencil.log_determinant(), total(scale * quadratic_form(vector.constant(m), vector) for scale, m in parts)


def exponential(matrix: Tensor) -> Tensor:
    n = order_of(matrix)
    return matrix.call(routines.EXPONENTIAL, n * n, n, scratch=13 * n * n).reshape(*matrix.shape)


def rises(vector: Tensor) -> Expr | float:
    """Whether the elements are strictly increasing."""
    if vector.size < 2:
        return 1.0
    later = np.arange(1, vector.size)
    return vector.select(later).map(ops.sub, vector.select(later - 1)).min() > 0
