"""Matrices of the form a A + b B, in which only the scalars vary, as in tau * Q, tau * (D - rho * W) and s * K + t * I.

One basis makes A and B diagonal, so such a matrix is factorised only once.
"""

import itertools
from typing import NamedTuple

import numpy as np
lazy from threadpoolctl import threadpool_limits

from pyjags_lite.library.tensor import Tensor
from pyjags_lite.library.workspace import Workspace
from pyjags_lite.native.definitions import Definition
from pyjags_lite.symbolic import Expr, data, ops, take, total, walk
from pyjags_lite.symbolic.batches import label_rows, split_rows
from pyjags_lite.symbolic.expr import LOAD, leaves
from pyjags_lite.symbolic.terms import ONE

_SMALLEST_ORDER = 3
_DEEPEST = 10  # definitions within definitions, which may yet prove to be a cycle
_ASYMMETRY = 1e-10  # of the largest entry: the rounding error of an inverse that the user computed
_WORST_CONDITION = 1e12

type _Sum = dict[Expr, np.ndarray]  # a scalar of each instance -> its coefficient in each element


class _NoPencil(Exception):
    pass


class Pencil(NamedTuple):
    like: Tensor  # for the instances
    scales: list[Expr]
    matrices: list[np.ndarray]
    basis: np.ndarray  # T, for which each T' A T is diagonal; a lone matrix becomes the identity
    diagonals: list[np.ndarray]
    constant: float  # -2 log |T|

    def spectrum(self) -> Tensor:
        """The diagonal of T' (a A + b B) T, which is positive just where the matrix is positive definite."""
        first, *others = (
            self.like.constant(d).map(ops.mul, s) for d, s in zip(self.diagonals, self.scales, strict=True)
        )
        return first.map(lambda *parts: total(parts), *others)

    def log_determinant(self) -> Expr:
        if len(self.scales) == 1:
            return data(len(self.basis)) * ops.log(self.scales[0]) + data(self.constant)
        return self.spectrum().map(ops.log).sum() + data(self.constant)


def as_pencil(matrix: Tensor) -> Pencil | None:
    """The matrix as one or two fixed symmetric matrices times scalars, however the model writes it."""
    if matrix.known or matrix.choice or len(matrix.shape) != 2 or (n := matrix.shape[0]) < _SMALLEST_ORDER:
        return None
    try:
        found = _Expansion(matrix.space, matrix.stored_count).of(matrix.stored, matrix.size, 0)
    except _NoPencil:
        return None
    matrices = [coefficients.reshape(n, n) for coefficients in found.values()]
    if not matrices or not all(
        np.isfinite(m).all() and abs(m - m.T).max() <= _ASYMMETRY * abs(m).max() for m in matrices
    ):
        return None
    scales = [scale if matrix.source is None else take(scale, matrix.source) for scale in found]
    with threadpool_limits(1, "blas"):  # so that the draws do not depend on the number of cores
        return _diagonalised(matrix, scales, [(m + m.T) / 2 for m in matrices])


def _diagonalised(like: Tensor, scales: list[Expr], matrices: list[np.ndarray]) -> Pencil | None:
    """Whiten by the best conditioned of a few combinations, and then rotate."""
    units = [m / abs(m).max() for m in matrices]
    mixes = [(1,)] if len(units) == 1 else [(1, 0), (0, 1), (1, 1), (1, -1)]
    definite = []
    for mix in mixes:
        values = np.linalg.eigvalsh(combined := np.tensordot(mix, units, 1))
        if values[0] * values[-1] > 0:
            definite.append((abs(values).max() / abs(values).min(), np.sign(values[0]), mix, combined))
    if not definite:
        return None
    condition, sign, mix, combined = min(definite, key=lambda found: found[0])
    if condition > _WORST_CONDITION:
        return None
    if len(units) == 1:
        scales, matrices = [float(sign) * scales[0]], [sign * matrices[0]]
    root = np.linalg.cholesky(matrices[0] if len(units) == 1 else sign * combined)
    basis, constant = np.linalg.inv(root).T, 2 * np.log(root.diagonal()).sum()
    if len(units) == 2:
        basis = basis @ np.linalg.eigh(basis.T @ units[mix[0]] @ basis)[1]
    return Pencil(like, scales, matrices, basis, [((m @ basis) * basis).sum(axis=0) for m in matrices], constant)


def _collected(terms: list[tuple[Expr, np.ndarray]]) -> _Sum:
    found: _Sum = {}
    for scalar, coefficients in terms:
        found[scalar] = found[scalar] + coefficients if scalar in found else coefficients
    found = {scalar: coefficients for scalar, coefficients in found.items() if coefficients.any()}
    if len(found) > 2:
        raise _NoPencil
    return found


class _Expansion:
    """Multiplies out expressions that have a row for each element of each of ``count`` instances."""

    def __init__(self, space: Workspace, count: int) -> None:
        self._space, self._count = space, count
        self._found: dict[tuple[Expr, int], _Sum] = {}

    def of(self, expr: Expr, size: int, depth: int) -> _Sum:
        if (expr, size) not in self._found:
            self._found[expr, size] = _collected(self._terms(expr, size, depth))
        return self._found[expr, size]

    def _terms(self, expr: Expr, size: int, depth: int) -> list[tuple[Expr, np.ndarray]]:
        if expr.known and ((table := self._table(expr, size)) == table[:, :1]).all():
            return [(ONE, table[:, 0])]
        tables = (self._table(leaf, size) for leaf in leaves([expr]) if leaf.rows > 1)
        if all((table == table[0]).all() for table in tables):
            return [(take(expr, np.arange(self._count)), np.ones(size))]
        if expr.op is LOAD and depth < _DEEPEST:
            return self._loaded(self._table(expr, size), depth + 1)
        if expr.op not in (ops.add, ops.sub, ops.neg, ops.mul, ops.div):
            raise _NoPencil
        first, last = (list(self.of(a, size, depth).items()) for a in (expr.args[0], expr.args[-1]))
        if expr.op is ops.mul:
            return [(a * b, c * d) for (a, c), (b, d) in itertools.product(first, last)]
        if expr.op is ops.div:
            if len(last) != 1 or not last[0][1].all():
                raise _NoPencil
            return [(a / last[0][0], c / last[0][1]) for a, c in first]
        return (first if expr.op is not ops.neg else []) + [(b, d if expr.op is ops.add else -d) for b, d in last]

    def _table(self, leaf: Expr, size: int) -> np.ndarray:
        return leaf.column(size * self._count).reshape(size, self._count)

    def _loaded(self, slots: np.ndarray, depth: int) -> list[tuple[Expr, np.ndarray]]:
        terms, left = [], np.ones(len(slots), bool)

        def place(elements: np.ndarray, expr: Expr) -> None:
            left[elements] = False
            for scalar, coefficients in self.of(expr, len(elements), depth).items():
                terms.append((scalar, np.bincount(elements, coefficients, len(slots))))

        if len(known := (~np.isnan(self._space.slots.image[slots]).any(axis=1)).nonzero()[0]):
            place(known, self._space.read(slots[known].ravel()))
        low, high = int(slots.min()), int(slots.max())
        for step in reversed(self._space.steps):
            if not isinstance(step, Definition) or step.slot_range[0] > high or step.slot_range[1] < low:
                continue
            order = np.argsort(step.slots)
            rows = order[np.searchsorted(step.slots, slots, sorter=order).clip(max=step.rows - 1)]
            elements = (left & (step.slots[rows] == slots).all(axis=1)).nonzero()[0]
            if len(elements) and not any(map(ops.is_random, walk([step.expr]))):
                place(elements, take(step.expr, rows[elements].ravel()))
        if len(rest := left.nonzero()[0]):  # stochastic nodes
            labels, distinct = label_rows(slots[rest].T, len(rest), 2)
            if distinct > 2:
                raise _NoPencil
            for alike in split_rows(labels, distinct):
                place(rest[alike], self._space.read(slots[rest[alike]].ravel()))
        return terms
