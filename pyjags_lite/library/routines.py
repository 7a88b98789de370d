"""Native routines for what is not elementwise: sorting, running sums and matrix algebra.

Each takes pointers to its input x, its output y, their adjoints, and a size. Matrices are stored by columns.
A matrix that is not symmetric and positive definite where it must be gives NaN, which rejects a proposal.
"""

import math

from pyjags_lite.native.definitions import Routine
from pyjags_lite.native.numba_cache import native, native_sums
from pyjags_lite.native.runtime import Pointer, at

_SYMMETRY_TOLERANCE = 1e-7
_TAYLOR_TERMS = 16


@native
def _fill(y: Pointer, count: int, value: float) -> None:
    for i in range(count):
        y[i] = value


@native
def _order(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, n: int) -> None:
    """y is the order, then the ranks, both from 1. Shell's sort, with ties settled by position."""
    for i in range(n):
        y[i] = i + 1
    gap = 1
    while gap < n // 3:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, n):
            item, j = y[i], i
            value = x[int(item) - 1]
            while j >= gap and (value, item) < (x[int(y[j - gap]) - 1], y[j - gap]):
                y[j] = y[j - gap]
                j -= gap
            y[j] = item
        gap //= 3
    for i in range(n):
        y[n + int(y[i]) - 1] = i + 1


@native
def _sort(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, n: int) -> None:
    _order(x, at(y, n), dx, dy, n)
    for i in range(n):
        y[i] = x[int(y[n + i]) - 1]


@native
def _sort_back(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, n: int) -> None:
    for i in range(n):
        dx[int(y[n + i]) - 1] += dy[i]
        dy[i] = 0


@native
def _running_sum(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, n: int) -> None:
    total = 0.0
    for i in range(n):
        total += x[i]
        y[i] = total


@native
def _running_sum_back(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, n: int) -> None:
    total = 0.0
    for i in range(n - 1, -1, -1):
        total += dy[i]
        dx[i] += total
        dy[i] = 0


@native_sums
def _dot(a: Pointer, b: Pointer, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


@native
def cholesky(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, n: int) -> None:
    """y is the log determinant, then the upper triangular R with x = R'R."""
    root, log_determinant, product = at(y, 1), 0.0, 1.0
    for j in range(n):
        column = at(root, j * n)
        for i in range(j):
            entry, mirror = x[j * n + i], x[i * n + j]
            if abs(entry - mirror) > _SYMMETRY_TOLERANCE * (1 + abs(entry)):
                entry = math.nan
            column[i] = (entry - _dot(at(root, i * n), column, i)) / root[i * n + i]
        pivot = x[j * n + j] - _dot(column, column, j)
        if not pivot > 0:
            return _fill(y, n * n + 1, math.nan)
        column[j] = math.sqrt(pivot)
        _fill(at(column, j + 1), n - j - 1, 0.0)
        product *= column[j]
        if not 1e-150 < product < 1e150:
            log_determinant, product = log_determinant + math.log(product), 1.0
    y[0] = 2 * (log_determinant + math.log(product))
    return None


@native
def _inverse_from_root(root: Pointer, inverse: Pointer, work: Pointer, n: int) -> None:
    for j in range(n):  # column j of the inverse of R'
        column = at(work, j * n)
        column[j] = 1 / root[j * n + j]
    for i in range(n):
        for j in range(i):
            work[j * n + i] = -_dot(at(root, i * n + j), at(work, j * n + j), i - j) * work[i * n + i]
    for i in range(n):
        for j in range(i + 1):
            inverse[j * n + i] = inverse[i * n + j] = _dot(at(work, i * n + i), at(work, j * n + i), n - i)


@native
def _log_determinant_back(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, n: int) -> None:
    """The scratch space after the factor takes the inverse, which is the derivative."""
    inverse = at(y, 1 + n * n)
    _inverse_from_root(at(y, 1), inverse, at(inverse, n * n), n)
    for i in range(n * n):
        dx[i] += dy[0] * inverse[i]
    dy[0] = 0


@native
def inverse(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, n: int) -> None:
    """y is the inverse, then the log determinant of x."""
    cholesky(x, at(y, n * n), dx, dy, n)
    _inverse_from_root(at(y, n * n + 1), y, at(y, 2 * n * n + 1), n)


@native
def _inverse_back(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, n: int) -> None:
    work = at(y, 2 * n * n + 1)
    for i in range(n):
        for j in range(n):
            work[i * n + j] = _dot(at(y, i * n), at(dy, j * n), n)
    for j in range(n):
        for i in range(n):
            dx[j * n + i] += dy[n * n] * y[j * n + i] - _dot(at(work, i * n), at(y, j * n), n)
    _fill(dy, n * n + 1, 0.0)


@native
def _whitened(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, n: int) -> None:
    """For x = (S, r), y is log det S + r' inverse(S) r, without forming the inverse."""
    cholesky(x, at(y, 1), dx, dy, n)
    root, white = at(y, 2), at(y, 2 + n * n)
    for i in range(n):
        white[i] = (x[n * n + i] - _dot(at(root, i * n), white, i)) / root[i * n + i]
    y[0] = y[1] + _dot(white, white, n)


@native
def _whitened_back(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, n: int) -> None:
    solved, inverse = at(y, 2 + n * n), at(y, 2 + n * n + n)
    _inverse_from_root(at(y, 2), inverse, at(inverse, n * n), n)
    for i in range(n):
        solved[i] = _dot(at(inverse, i * n), at(x, n * n), n)
        dx[n * n + i] += 2 * dy[0] * solved[i]
    for j in range(n):
        for i in range(n):
            dx[j * n + i] += dy[0] * (inverse[j * n + i] - solved[i] * solved[j])
    dy[0] = 0


@native
def _multiply(a: Pointer, b: Pointer, product: Pointer, scale: float, n: int) -> None:
    _fill(product, n * n, 0.0)
    for j in range(n):
        for k in range(n):
            for i in range(n):
                product[j * n + i] += a[k * n + i] * (scale * b[j * n + k])


@native
def _exponential(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, n: int) -> None:
    """Scaling and squaring around a Taylor series."""
    norm, work = 0.0, at(y, n * n)
    for i in range(n * n):
        norm += abs(x[i])
    if not norm < math.inf:
        return _fill(y, n * n, math.nan)
    squarings = max(0, int(math.log2(norm + 1e-300)) + 2)
    for i in range(n * n):
        y[i] = i % (n + 1) == 0
    for term in range(_TAYLOR_TERMS, -squarings, -1):
        _multiply(x if term > 0 else y, y, work, 0.5**squarings / term if term > 0 else 1.0, n)
        for i in range(n * n):
            y[i] = work[i] + (term > 0 and i % (n + 1) == 0)
    return None


@native
def _exponential_back(x: Pointer, y: Pointer, dx: Pointer, dy: Pointer, n: int) -> None:
    """The derivative is the upper right block of the exponential of [[x', dy], [0, x']]."""
    block, result, size = at(y, 2 * n * n), at(y, 6 * n * n), 1e-300
    _fill(block, 4 * n * n, 0.0)
    for i in range(n * n):
        size += abs(dy[i])
    for j in range(n):
        for i in range(n):
            block[j * 2 * n + i] = block[(j + n) * 2 * n + n + i] = x[i * n + j]
            block[(j + n) * 2 * n + i] = dy[j * n + i] / size
    _exponential(block, result, dx, dy, 2 * n)
    for j in range(n):
        for i in range(n):
            dx[j * n + i] += size * result[(j + n) * 2 * n + i]
    _fill(dy, n * n, 0.0)


ORDER = Routine("order", _order)
SORT = Routine("sort", _sort, _sort_back, permutes=True)
RUNNING_SUM = Routine("running sum", _running_sum, _running_sum_back)
CHOLESKY = Routine("cholesky", cholesky)  # for draws and starting values, which need no derivative
LOG_DETERMINANT = Routine("logdet", cholesky, _log_determinant_back)
INVERSE = Routine("inverse", inverse, _inverse_back)
WHITENED = Routine("normal density", _whitened, _whitened_back)
EXPONENTIAL = Routine("mexp", _exponential, _exponential_back)
